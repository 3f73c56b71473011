import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from surgical_perception.cli.main import app
from surgical_perception.errors import UserError
from surgical_perception.runtime.instrument_weights import load_instrument_networks
from surgical_perception.sources.masked_stills import find_masked_stills
from surgical_perception.sources.render.cutouts import random_cutouts
from surgical_perception.sources.render.dice import Dice
from surgical_perception.training.instrument_augment import compose
from surgical_perception.training.instrument_data import StillPool, labelled_examples
from surgical_perception.training.instruments import InstrumentRecipe, InstrumentTask, mask_loss

CPU = torch.device("cpu")


@pytest.fixture
def folders(tmp_path):
    """Two operations of one still each: a grey bar on red, whose mask is a 1 among 16 bits."""
    mask = np.zeros((64, 80), np.uint16)
    mask[24:40, :40] = 1
    image = np.where(mask[..., None], 90, (60, 70, 190)).astype(np.uint8)
    for operation in "ab":
        for folder, name, pixels in (("stills", "0.jpg", image), ("masks", "0.png", mask)):
            (tmp_path / folder / operation).mkdir(parents=True)
            cv2.imwrite(str(tmp_path / folder / operation / name), pixels)
    return tmp_path / "stills", tmp_path / "masks"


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
        ({"encode_once": 1, "train_adapter": True}, "leave out --train-adapter"),
        ({"input_px": 448}, "give --train-adapter"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(folders, options, message):
    with pytest.raises(UserError, match=message):
        InstrumentTask(replace(InstrumentRecipe(*folders, batch=1), **options), None, CPU, lambda x, _: x)


def test_a_rendered_instrument_comes_in_from_the_edge_and_repeats_for_a_seed():
    cutouts = random_cutouts(Dice(0, 16), 64)
    assert torch.equal(cutouts, random_cutouts(Dice(0, 16), 64))
    assert cutouts.min() >= 0 and cutouts.max() <= 1
    cover = cutouts[:, 4]
    assert (cover.sum((1, 2)) - cover[:, 1:-1, 1:-1].sum((1, 2)) > 1).all()
    assert 0.03 < cover.mean() < 0.25


def test_composed_masks_lie_on_what_was_pasted():
    stills = torch.tensor([0.8, 0.1, 0.1, 0, 1]).view(1, 5, 1, 1).repeat(48, 1, 64, 64)
    cutouts = torch.zeros(1, 5, 64, 64, dtype=torch.uint8)
    cutouts[:, [1, 4], 10:30, :40] = 255
    images, truth = compose(Dice(0, 48), stills, cutouts, 56)
    is_green, marked = images[:, 1] > images[:, 0] + 0.1, truth[:, 0] > 0.5
    assert (is_green & marked).sum() / (is_green | marked).sum() > 0.85


def test_a_long_operation_counts_by_the_root_of_its_length():
    image = np.zeros((8, 8, 3), np.uint8)
    examples = [("long", image, image[..., 0])] * 9 + [("short", image, image[..., 0] + 255)]
    drawn = StillPool.of(examples, 8, CPU).draw(Dice(0, 4000))
    assert drawn[:, 3].mean().item() == pytest.approx(0.25, abs=0.02)


def test_the_loss_is_zero_when_right_and_ignores_unsure_labels():
    truth = torch.tensor([0, 0.5, 1]).view(1, 1, 1, 3)
    for unsure in (-20, 20):
        assert mask_loss(torch.tensor([-20.0, unsure, 20]).view_as(truth), truth) < 1e-6
    assert mask_loss(torch.tensor([20.0, 0, -20]).view_as(truth), truth) > 20


def test_taps_that_were_encoded_once_give_the_same_loss(folders):
    recipes = (InstrumentRecipe(*folders, batch=1, cutouts=1, encode_once=count) for count in (0, 1))
    fresh, reused = (InstrumentTask(x, None, CPU, lambda items, _: items).loss(0).item() for x in recipes)
    assert reused == pytest.approx(fresh, rel=1e-3)


def test_a_teacher_is_trained_labels_stills_and_is_scored_on_what_it_never_saw(folders, tmp_path):
    stills, masks = folders
    data, weights = ("--stills", stills, "--masks", masks), tmp_path / "run/last.safetensors"
    options = ("--hold-out", "b", "--train-adapter", "--input-px", 56, "--cutouts", 1, "--steps", 1)
    command("train", "instruments", weights.parent, *data, *options, "--batch", 1)
    network, _, info = load_instrument_networks(weights)
    assert (network.config.input_px, info.operations) == (56, ("a",))

    command("train", "label", stills, tmp_path / "labels", "--weights", weights)
    assert [x.read()[1].shape for x in find_masked_stills(stills, tmp_path / "labels")] == [(64, 80)] * 2

    output = command("evaluate", "instruments", *data, "--weights", weights, "--json", tmp_path / "s.json")
    assert "trained on them: a" in output
    rows = json.loads((tmp_path / "s.json").read_text())["instruments"]
    assert [(row["name"], row["frames"]) for row in rows] == [("b", 1), ("overall", 1)]

    weights.with_name("last_depth.safetensors").unlink()
    with pytest.raises(UserError, match="trained on another depth adapter"):
        load_instrument_networks(weights)
