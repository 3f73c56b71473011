import numpy as np
import pytest
import torch

from surgical_perception.evaluation.instruments import InstrumentFinder, score_masks, without_instruments
from surgical_perception.perception.instrument_mask import full_size_mask
from surgical_perception.runtime.instrument_weights import load_instrument_networks
from surgical_perception.sources.masked_stills import find_masked_stills, of_operations
from surgical_perception.sources.render.cutouts import random_cutouts
from surgical_perception.sources.render.dice import Dice
from surgical_perception.sources.render.textures import GAMMA, synthetic_tiles
from surgical_perception.training.stills import read_stills


@pytest.fixture(scope="module")
def finder(device):
    network, head, _ = load_instrument_networks()
    return InstrumentFinder(network, head, device)


def test_dice_is_over_all_pixels_and_the_mean_over_frames_with_an_instrument():
    def columns(count):
        return np.tile(np.arange(10) < count, (10, 1))

    image = np.zeros((10, 10, 3), np.uint8)
    score = score_masks(lambda _: columns(2), [(image, columns(count)) for count in (2, 6, 0)])
    assert score.dice == pytest.approx(2 * 4 / (6 + 8))
    assert score.mean_frame_dice == pytest.approx((1 + 0.5) / 2)
    assert score.marked_percent == pytest.approx(20)


def test_the_full_size_edge_falls_between_the_logits(device):
    logits = (torch.arange(8.0, device=device) - 2.8).expand(1, 1, 8, 8).contiguous()
    mask = full_size_mask(logits, (50, 80, 3))
    assert mask.shape == (50, 80)
    assert mask[:, 33:].all() and not mask[:, :33].any()


def test_the_shipped_head_finds_rendered_instruments(finder):
    cutouts = random_cutouts(Dice(77, 4), 256)
    images = torch.lerp(synthetic_tiles(77, 4).clamp(0, 1) ** (1 / GAMMA), cutouts[:, :3], cutouts[:, 4:5])
    images = (images * 255).byte().permute(0, 2, 3, 1).contiguous().numpy()
    assert score_masks(finder, zip(images, cutouts[:, 4].numpy() > 0.5, strict=True)).dice > 0.9


def test_the_shipped_head_on_operations_that_it_never_saw(finder, data):
    stills = find_masked_stills(data / "stills/endoscapes", data / "instrument_masks/endoscapes")
    unseen = of_operations(stills, ("vid004", "vid039", "vid083", "vid159"))
    assert score_masks(finder, (still.read() for still in unseen[::6])).dice > 0.88

    tissue = [*read_stills([data / "stereo/open_cas/left", data / "c3vd/color.png"])]
    assert score_masks(finder, without_instruments(tissue)).marked_percent < 0.5
