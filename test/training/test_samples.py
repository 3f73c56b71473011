import itertools
import os
from dataclasses import replace

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from surgical_perception import UserError
from surgical_perception.networks.surgical_dino import SurgicalDinoConfig
from surgical_perception.training.checkpoint import Checkpoint, Progress
from surgical_perception.training.depth import RenderedRecipe
from surgical_perception.training.metric_depth import StereoRecipe
from surgical_perception.training.run import Run
from surgical_perception.training.samples import Samples

NAMES = itertools.count()


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.integers(1, 4), max_size=3), min_size=1, max_size=3), st.randoms())
def test_any_samples_read_back_exactly_in_any_order(run, batch_sizes, random):
    def batch(size):
        pixels = torch.randint(256, (size, 5, 3, 2), dtype=torch.uint8).permute(0, 2, 3, 1)
        return pixels, torch.randn(size, 1, 3).log().half()

    batches = [[batch(size) for size in sizes] for sizes in batch_sizes]
    samples = run.all_of(*(run.file(f"n{next(NAMES)}", None, lambda _, x=x: x) for x in batches))
    assert len(samples) == sum(map(sum, batch_sizes))
    if samples:
        order = random.choices(range(len(samples)), k=6)
        expected = [torch.cat(parts)[order] for parts in zip(*itertools.chain(*batches), strict=True)]
        torch.testing.assert_close(samples.read(order), expected, rtol=0, atol=0, equal_nan=True)


def test_neighbours_are_those_in_the_same_file(run):
    files = [run.file(f"v{n}", None, lambda _, n=n: [[torch.arange(n, n + 5)[:, None]]]) for n in (0, 10)]
    inner = Samples([(files[0], range(1, 4)), (files[1], [2])], run.device)
    assert [inner.read([0, 2, 3], later)[0].flatten().tolist() for later in (-1, 1)] == [
        [0, 2, 11],
        [2, 4, 13],
    ]


def test_samples_are_made_again_only_when_their_sources_change_or_they_are_damaged(run, tmp_path):
    (tmp_path / "videos").mkdir()
    (tmp_path / "videos/a").write_text("1")
    made = []

    def prepare(setting=0):
        def make(notes):
            made.append(1)
            notes["number"] = len(made)
            return [[torch.tensor([[len(made)]])]]

        # The run's own folder lies among its sources.
        file = run.file("s", (tmp_path, setting), make)
        assert run.all_of(file).read([0])[0].item() == file.contents.notes["number"]
        return len(made)

    assert [prepare(), prepare(), prepare(1), prepare(1)] == [1, 1, 2, 2]
    (tmp_path / "videos/a").write_text("22")
    assert [prepare(1), prepare(1)] == [3, 3]
    os.truncate(run.folder / "samples/s.samples", 3)
    assert prepare(1) == 4
    (run.folder / "samples/s.json").write_text("[")
    assert prepare(1) == 5


def test_an_interrupted_preparation_leaves_nothing_to_be_taken_for_whole(run):
    def interrupted(_):
        yield [torch.zeros(2, 1)]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run.samples("s", None, interrupted)
    assert len(run.samples("s", None, lambda _: [[torch.zeros(3, 1)]])) == 3


def test_a_checkpoint_with_one_recipe_for_all_tasks_resumes_only_its_own(run, tmp_path):
    common = {"network": SurgicalDinoConfig(), "batch": 2}
    stereo = StereoRecipe(stereo=(tmp_path,), **common)
    value = torch.zeros(1, requires_grad=True)
    Checkpoint(run.folder, stereo, [], {"x": value}, torch.optim.AdamW([value])).save(Progress())
    content = torch.load(run.folder / "checkpoint.pt")
    content["recipe"] |= {"scenes": 2000, "stills": [], "labelled": [], "teachers": [], "videos": []}
    del content["recipe"]["network"]["edges"], content["recipe"]["network"]["gpu_input_px"]
    del content["recipe"]["packing"]
    torch.save(content, run.folder / "checkpoint.pt")

    assert Run(run.folder, stereo, run.device).resumed_names == {"x"}
    for other, message in (
        (RenderedRecipe(scenes=2000, **common), "with stereo"),
        (replace(stereo, packing="stacked"), "with packing"),
    ):
        with pytest.raises(UserError, match=message):
            Run(run.folder, other, run.device)
