import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from surgical_perception.sources.render.dice import Dice
from surgical_perception.training.instrument_depth import resting_on, with_shafts


@pytest.mark.parametrize("turns", range(4))
def test_an_outlined_shaft_gets_about_its_true_depth_from_a_blind_estimate(turns):
    y, x = np.mgrid[:352, :352]
    nearness = 1 + 0.8 * (230 - x) / 230  # A shaft from the left, whose tip rests on a plane at depth 1.
    outline = (x < 230) & (np.abs(y - 150) < 18 * nearness)
    outline, nearness = np.rot90(outline, turns), np.rot90(nearness, turns)
    shaped = with_shafts(np.zeros((352, 352), np.float32), outline, np.ones_like(outline))
    assert np.abs(shaped[~outline]).max() < 1e-5 and shaped[outline].max() < -0.02
    truth = -np.log(nearness[outline])
    assert np.corrcoef(shaped[outline], truth)[0, 1] > 0.98
    assert np.abs(shaped[outline] - truth).mean() < 0.45 * np.abs(truth).mean()


@settings(max_examples=20)
@given(st.integers(0, 2**16), st.floats(-5, 5))
def test_a_pasted_instrument_lies_just_in_front_of_the_scene_at_any_scale(seed, log_scale):
    dice = Dice(seed, 2)
    scene, instrument = 0.2 * dice.clouds(1, 4, 32, 32), 0.1 * dice.clouds(1, 2, 32, 32) + log_scale
    cover = torch.zeros_like(scene)
    cover[..., 8:20, :24] = 1
    gaps = scene - resting_on(dice, scene, instrument, cover)
    assert (gaps[cover == 0] == 0).all()
    nearest = gaps[..., 8:20, :24].amin((1, 2, 3))
    assert (nearest > 0.029).all() and (nearest < 0.26).all()
