"""Makes clean pairs hard: light, glints, blur and noise drawn apart for each view, borders and overlays."""

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.sources.render import lens
from surgical_perception.sources.render.dice import Dice, pixel_grid
from surgical_perception.training.pairs import HEIGHT, WIDTH, Pairs, look_up


def spoil(dice: Dice, pairs: Pairs) -> tuple[Pairs, Tensor]:
    """The spoiled pairs, and where their flow means something (B, 1, H, W), hidden or not."""
    unrelated = dice.chance(0.04, 1, 1, 1) & (dice.batch > 1)
    field = lens.random_field(dice, HEIGHT, WIDTH, 0.25)
    overlay, drawn = _random_overlay(dice)
    black = lens.random_black(dice)[:, :1]
    # Neighbouring frames of a video look alike; views far apart do not.
    difference = dice.uniform(0, 1.3, 1, 1, 1) ** 2
    sigma = torch.where(dice.chance(0.4), dice.uniform(5, 42), dice.log_uniform(0.3, 6))

    def view(image: Tensor) -> Tensor:
        light = dice.clouds(1, 4, HEIGHT, WIDTH) * dice.uniform(0, 0.25, 1, 1, 1)
        varied = lens.vary_colour(dice, lens.add_smoke(dice, image, 0.08), 1.2)
        image = torch.lerp(image, varied, difference.clamp(max=1)) * (light * difference).exp()
        image = lens.add_blur(dice, (image + _random_glints(dice)).clamp(0, 1), 0.3, 2.2)
        strength = sigma * torch.where(dice.chance(0.75), 1, dice.uniform(0, 1))
        image = lens.add_noise(dice, torch.lerp(black, image, field), strength)
        return torch.lerp(image, overlay, drawn)

    a, b = view(pairs.a), view(torch.where(unrelated, pairs.b.roll(1, 0), pairs.b))
    clear = (field > 0.5) * (1 - drawn)
    # A still's own border moves with it, but black has nothing to match.
    known = clear * ~unrelated * (F.avg_pool2d(pairs.a, 5, 1, 2) > 0.012)
    visible = pairs.visible * known * (look_up(clear, pairs.flow) > 0.5)
    return Pairs(a, b, pairs.flow, visible, pairs.rig), known


def _random_glints(dice: Dice) -> Tensor:
    patches = dice.clouds(1, 5, HEIGHT, WIDTH) * 0.6 + dice.clouds(1, 48, HEIGHT, WIDTH)
    return ((patches - dice.uniform(2.6, 5.5, 1, 1, 1)) * 3).clamp(0, 1)


def _random_overlay(dice: Dice) -> tuple[Tensor, Tensor]:
    """Burnt-in lettering, bare or on a panel: its grey values, and where it is drawn."""
    offset = (pixel_grid(HEIGHT, WIDTH, dice.device) - dice.uniform(-0.9, 0.9, 1, 1, 2)).abs()
    box = (offset[..., 0] < dice.uniform(0.1, 0.6, 1, 1)) & (offset[..., 1] < dice.uniform(0.03, 0.15, 1, 1))
    fine, bold = (dice.clouds(1, cells, HEIGHT, WIDTH) for cells in (110, 45))
    strokes = torch.where(dice.chance(0.5, 1, 1, 1), fine > 0.5, bold.abs() < 0.35)
    grey = torch.where(strokes, dice.uniform(0.3, 1, 1, 1, 1), dice.uniform(0, 0.4, 1, 1, 1))
    return grey, (box[:, None] & dice.chance(0.15, 1, 1, 1) & (strokes | dice.chance(0.5, 1, 1, 1))).float()
