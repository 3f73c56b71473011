import json

import cv2
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from surgical_perception.cli.main import app
from surgical_perception.errors import UserError
from surgical_perception.runtime.instrument_weights import load_instrument_networks
from surgical_perception.runtime.weights import load_depth_weights, shipped_depth_weights
from surgical_perception.sources.masked_stills import find_masked_stills
from surgical_perception.sources.render.cutouts import random_cutouts
from surgical_perception.sources.render.dice import Dice
from surgical_perception.training.instrument_augment import compose
from surgical_perception.training.instrument_data import StillPool, labelled_examples, share_out
from surgical_perception.training.instruments import InstrumentRecipe, InstrumentTask, mask_loss


def command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--device", "cpu"], catch_exceptions=False).output


def test_any_level_but_zero_is_an_instrument_and_a_still_without_a_mask_is_left_out(folders):
    (folders[1] / "b/0.png").unlink()
    [(operation, _, chance)] = labelled_examples(find_masked_stills(*folders), by_model=False)
    assert operation == "a"
    assert chance.sum() == 255 * 16 * 40


def test_a_mask_of_another_size_is_refused(folders):
    cv2.imwrite(str(folders[1] / "a/0.png"), np.zeros((32, 40), np.uint8))
    with pytest.raises(UserError, match="is 40x32 but its still is 80x64"):
        find_masked_stills(*folders)[0].read()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hold_out": ("c",)}, "of the operation c"),
        ({"hold_out": ("a", "b")}, "leave some to train on"),
        ({"model_labelled": ("more",)}, "needs its --model-masks"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(folders, run, options, message):
    with pytest.raises(UserError, match=message):
        InstrumentTask(InstrumentRecipe(stills=folders[0], masks=folders[1], batch=1, **options), None, run)


def test_a_rendered_instrument_comes_in_from_the_edge_and_repeats_for_a_seed():
    cutouts = random_cutouts(Dice(0, 16), 64)
    assert torch.equal(cutouts, random_cutouts(Dice(0, 16), 64))
    assert cutouts.min() >= 0 and cutouts.max() <= 1
    cover = cutouts[:, 4]
    assert (cover.sum((1, 2)) - cover[:, 1:-1, 1:-1].sum((1, 2)) > 1).all()
    assert 0.03 < cover.mean() < 0.25


def test_composed_masks_and_depth_steps_lie_on_what_was_pasted(run):
    red = torch.tensor([200, 25, 25, 0, 255]).byte().view(1, 5, 1, 1).repeat(1, 1, 64, 64)
    pool = StillPool(run, "stills", None, [("a", [red, torch.zeros(1, 1, 64, 64).half()])])
    cutout = torch.zeros(1, 6, 64, 64, dtype=torch.uint8)
    cutout[:, [1, 4], 10:30, :40], cutout[:, 5] = 255, 64
    cutouts = run.samples("cutouts", None, lambda _: [[cutout]])
    images, truth, log_depth = compose(0, [(pool, 48)], cutouts, 56, upright=True)
    is_green, marked = images[:, 1] > images[:, 0] + 0.1, truth[:, 0] > 0.5
    assert (is_green & marked).sum() / (is_green | marked).sum() > 0.85
    known = log_depth[:, 0].isfinite()
    assert known.float().mean() > 0.7
    assert (log_depth[:, 0][known & marked] < -0.02).all() and (log_depth[:, 0][known & ~marked] == 0).all()


def test_a_long_operation_counts_by_the_root_of_its_length(run):
    stills = [("long" if i < 9 else "short", [torch.full((1, 5, 1, 1), i).byte()]) for i in range(10)]
    pool = StillPool(run, "stills", None, stills)
    drawn = (pool.draw(Dice(0, 4000))[:, 0] * 255).round().long().flatten()
    assert (drawn.bincount() / 4000).tolist() == pytest.approx([0.75 / 9] * 9 + [0.25], abs=0.02)
    empty = StillPool(run, "empty", None, [])
    for batch in range(1, 20):
        counts = share_out(batch, [(pool, 1), (pool, 0.47), (pool, 0.18), (empty, 0.3)])
        assert sum(count for _, count in counts) == batch and all(p is pool and n > 0 for p, n in counts)


def test_the_loss_is_zero_when_right_and_ignores_unsure_labels():
    truth = torch.tensor([0, 0.5, 1]).view(1, 1, 1, 3)
    for unsure in (-20, 20):
        assert mask_loss(torch.tensor([-20.0, unsure, 20]).view_as(truth), truth) < 1e-6
    assert mask_loss(torch.tensor([20.0, 0, -20]).view_as(truth), truth) > 20


def test_taps_that_were_encoded_once_give_the_same_loss(folders, run):
    stills, masks = folders
    recipes = (
        InstrumentRecipe(stills=stills, masks=masks, batch=1, cutouts=1, encode_once=n) for n in (0, 1)
    )
    fresh, reused = (InstrumentTask(recipe, None, run).loss(0).item() for recipe in recipes)
    assert reused == pytest.approx(fresh, rel=1e-3)


def test_depth_and_mask_are_trained_together_label_stills_and_are_scored_on_what_is_unseen(folders, tmp_path):
    stills, masks = folders
    data, weights = ("--stills", stills, "--masks", masks), tmp_path / "run/last_instruments.safetensors"
    (tmp_path / "truth").mkdir()
    cv2.imwrite(str(tmp_path / "truth/color.png"), cv2.imread(str(stills / "a/0.jpg")))
    cv2.imwrite(str(tmp_path / "truth/depth.png"), np.full((64, 80), 256 * 60, np.uint16))
    options = ("--hold-out", "b", "--gpu-input-px", 56, "--cutouts", 1, "--scenes", 1, "--steps", 1)
    command("train", "mono", weights.parent, *data, *options, "--batch", 3, "--validate", tmp_path / "truth")
    network, _, info = load_instrument_networks(weights)
    assert (network.input_px, network.config.input_px_on(torch.device("cuda"))) == (224, 56)
    assert "a" in info.operations and "b" not in info.operations
    name = "encoder.blocks.0.lora.q.b"
    assert not torch.equal(network.adapter()[name], load_depth_weights(shipped_depth_weights())[1][name])

    command("train", "label", stills, tmp_path / "labels", "--weights", weights)
    assert [x.read()[1].shape for x in find_masked_stills(stills, tmp_path / "labels")] == [(64, 80)] * 2

    output = command("evaluate", "instruments", *data, "--weights", weights, "--json", tmp_path / "s.json")
    assert "trained on them: a" in output
    rows = json.loads((tmp_path / "s.json").read_text())["instruments"]
    assert [(row["name"], row["frames"]) for row in rows] == [("b", 1), ("overall", 1)]

    weights.with_name("last.safetensors").unlink()
    with pytest.raises(UserError, match="trained on another depth adapter"):
        load_instrument_networks(weights)
