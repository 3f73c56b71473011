"""A full disk, a name that is taken, and absurd options."""

import resource
from contextlib import contextmanager

import numpy as np
import pytest
from typer.testing import CliRunner

from surgical_perception import UserError
from surgical_perception.cli.demo import _unused_name
from surgical_perception.cli.depth.writer import DepthWriter, Plan
from surgical_perception.cli.evaluate.results import ResultFiles
from surgical_perception.cli.main import app
from surgical_perception.cli.results import require_empty
from surgical_perception.perception.checks.verdict import Check
from surgical_perception.perception.result import Result
from surgical_perception.sources import Frame
from surgical_perception.sources.images import write_image
from surgical_perception.sources.video import VideoSource


@contextmanager
def files_of_at_most(size):
    """Python ignores SIGXFSZ, so a longer write fails as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def noise(seed=0):
    return np.random.default_rng(seed).integers(0, 256, (64, 64, 3), np.uint8)


def write_depth(out, count, is_metric=True, then=lambda: None, rate_hz=25):
    require_empty(out)
    with DepthWriter(
        out, Plan(is_metric, stereo=False, depth_only=True, rate_hz=rate_hz, settings=0)
    ) as writer:
        for index in range(count):
            image, depth = noise(index), np.full((64, 64), 1 + index, np.float32)
            writer.write(Frame(image, index / 25, f"{index:03d}"), Result(image, Check(), is_metric, depth))
        then()


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def refusal(command):
    error = CliRunner().invoke(app, command.split()).exception
    assert isinstance(error, UserError) and "\n" not in str(error), error
    return str(error)


@pytest.mark.parametrize(
    ("size", "count", "failing"), [(16_400, 3, "000.npy"), (20_000, 20, "mp4"), (20_000, 200, "mp4")]
)
def test_a_full_disk_leaves_only_whole_files_and_the_run_can_be_repeated(tmp_path, size, count, failing):
    with files_of_at_most(size), pytest.raises(UserError, match=f"cannot write .*{failing}: File too large"):
        write_depth(tmp_path, count)
    assert {name for name in names(tmp_path) if not name.endswith(".npy")} <= {".unfinished", "preview.png"}
    for file in tmp_path.glob("depth/*"):
        assert (np.load(file) == 1 + int(file.stem)).all()
    write_depth(tmp_path, 2)
    assert names(tmp_path) == ["depth/000.npy", "depth/001.npy", "preview.mp4", "preview.png"]
    with pytest.raises(UserError, match="not an empty folder"):
        write_depth(tmp_path, 2)


def test_a_failed_source_keeps_its_frames_until_a_run_replaces_them_aloud(tmp_path, capsys):
    def fail():
        raise UserError("cut short")

    with pytest.raises(UserError, match="cut short"):
        write_depth(tmp_path, 3, then=fail)
    write_depth(tmp_path, 0)
    assert np.load(tmp_path / "depth/002.npy").mean() == 3
    assert len(list(VideoSource(tmp_path / "preview.mp4"))) == 3
    (tmp_path / "notes.txt").touch()
    write_depth(tmp_path, 1, is_metric=False)
    assert "Replacing the 5 files" in capsys.readouterr().err
    assert names(tmp_path) == ["notes.txt", "preview.png", "relative_depth/000.npy"]


def test_a_run_in_progress_is_not_replaced(tmp_path):
    def second_run():
        with pytest.raises(UserError, match="another run is writing"):
            write_depth(tmp_path, 1)

    write_depth(tmp_path, 3, then=second_run)
    assert len(names(tmp_path)) == 5


@pytest.mark.parametrize(("rate_hz", "played_hz"), [(29.97003, 29.97003), (119.8765, 119.8765), (1e9, 1000)])
def test_the_preview_plays_at_the_source_s_rate(tmp_path, rate_hz, played_hz):
    write_depth(tmp_path, 3, rate_hz=rate_hz)
    assert VideoSource(tmp_path / "preview.mp4").rate_hz == pytest.approx(played_hz, rel=1e-4)


def test_scores_and_their_picture_come_together_or_not_at_all(tmp_path):
    files = ResultFiles(tmp_path / "a.json", tmp_path / "a.png")
    with files_of_at_most(1000), pytest.raises(UserError, match=r"cannot write .*a\.png"):
        files.save([1], [noise()])
    assert names(tmp_path) == []
    files.save([1], [noise()])
    assert names(tmp_path) == ["a.json", "a.png"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("evaluate stereo rendered --json taken.png", "exists already"),
        ("evaluate depth rendered --picture taken.png", "exists already"),
        ("evaluate depth rendered --picture a.txt", "must end in"),
        ("evaluate depth rendered --picture a.png --json a.png", "two names"),
        ("evaluate stereo rendered --json taken.png/a.json", "not a folder"),
        ("demo --output taken.png", "exists already"),
        ("export matcher taken.png", "exists already"),
        ("fuse . --out taken.png", "must end in"),
        ("train import taken.png taken.png", "exists already"),
        ("match taken.png taken.png --out taken.png", "exists already"),
        ("match taken.png taken.png --out a.csv", "must end in"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused_first(tmp_path, monkeypatch, command, words):
    monkeypatch.chdir(tmp_path)
    write_image("taken.png", noise())
    assert words in refusal(command)
    assert names(tmp_path) == ["taken.png"]


def test_the_demo_takes_the_next_free_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(3):
        _unused_name().touch()
    assert names(tmp_path) == ["demo.png", "demo_2.png", "demo_3.png"]


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("train depth out", "scenes batch steps seed frame-gap epochs minutes learning-rate weight-decay"),
        ("train matcher out --stills .", "scenes batch steps seed minutes learning-rate"),
        ("evaluate stereo rendered", "scenes"),
        ("evaluate matcher", "warps stretches"),
        ("benchmark", "width height seconds camera-hz"),
        ("export matcher out", "width height"),
        ("match a b", "max-matches"),
        ("fuse out", "voxel-mm"),
        ("demo", "frames"),
    ],
)
def test_absurd_numbers_are_refused(command, options):
    for option in options.split():
        is_float = option in (
            "epochs",
            "minutes",
            "learning-rate",
            "weight-decay",
            "seconds",
            "camera-hz",
            "voxel-mm",
        )
        for value in ("nan", "inf") if is_float else (-1, 10**12):
            assert refusal(f"{command} --{option} {value}").startswith(f"--{option} cannot be {value}; give")
