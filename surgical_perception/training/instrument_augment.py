"""New scenes from marked stills: other tissue, pasted instruments, lookalikes, and another camera."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.sources.render import lens
from surgical_perception.sources.render.dice import Dice, pixel_grid
from surgical_perception.sources.render.lettering import lettering
from surgical_perception.training.instrument_data import StillPool
from surgical_perception.training.instrument_depth import resting_on
from surgical_perception.training.samples import Samples

_RENDERED_SHARES = (0.45, 0.25, 0.06)  # Of the scenes, those with a first, a second and a third one.
_REAL_SHARE = 0.4


class Composed(NamedTuple):
    images: Tensor
    instruments: Tensor  # Each pixel's chance of one.
    log_depth: Tensor  # Of any scale, and NaN where it is unknown.


def compose(
    seed: int, pools: Sequence[tuple[StillPool, int]], cutouts: Samples, side_px: int, upright: bool
) -> Composed:
    """A batch, with so many stills from each pool. Depth is learnt from `upright` views."""
    device = cutouts.device
    stills = [pool.draw(Dice(seed * 8 + i, count, device)) for i, (pool, count) in enumerate(pools)]
    dice = Dice(seed * 8 + 7, sum(map(len, stills)), device)
    scene, field = _with_other_stills(dice, torch.cat(stills), side_px, upright)
    images, truth, log_depth = _with_rendered(dice, scene, field, cutouts)

    images = lens.vary_colour(dice, torch.lerp(images, lens.add_smoke(dice, images, 0.2), field), 1.25)
    images = lens.add_blur(dice, _shift_hue(dice, images), 0.35, side_px / 130)
    opening = lens.random_field(dice, side_px, side_px, 0.25)
    images, clear = _add_menu(dice, torch.lerp(lens.random_black(dice), images, opening))
    log_depth = torch.where(field * opening * clear > 0.99, log_depth, torch.nan)
    return Composed(
        lens.add_noise(dice, images, dice.log_uniform(0.2, 5)), truth * opening * clear, log_depth
    )


def _with_other_stills(dice: Dice, stills: Tensor, side_px: int, upright: bool) -> tuple[Composed, Tensor]:
    """A view of each still, with tissue and instruments from the others, and its field."""
    view = _random_view(dice, stills, side_px, 0 if upright else 0.35)
    images, truth, field, log_depth = view.split([3, 1, 1, 1], dim=1)
    # Mostly stills that have an instrument to give.
    has_instrument = (stills[:, 3, ::8, ::8].mean((1, 2)) > 0.01).float()
    givers = (dice.uniform(0, 1, len(stills)) + 0.8 * has_instrument).argmax(1)
    donors = _random_view(dice, stills[givers], side_px, 0.6)

    # A pasted edge alone must not give an instrument away.
    patch = ((dice.clouds(1, 3, side_px, side_px) - 0.5) * 40).clamp(0, 1) * _some(dice, 0.15)
    patch = patch * field * donors[:, 4:5] * (1 - truth) * (1 - donors[:, 3:4])
    images, cavity = _add_lookalikes(dice, torch.lerp(images, donors[:, :3], patch), field * (1 - truth))
    log_depth = torch.where((patch < 0.5) & (cavity < 0.2) & (field > 0.99), log_depth, torch.nan)

    real = donors.roll(1, 0)
    cover = ((real[:, 3:4] - 0.5) * 2.5 + 0.5).clamp(0, 1) * field * _some(dice, _REAL_SHARE)
    images = torch.lerp(images, _bloodied(dice, lens.vary_colour(dice, real[:, :3])), cover)
    log_depth = resting_on(dice, log_depth, torch.where(real[:, 4:5] > 0.99, real[:, 5:], torch.nan), cover)
    return Composed(images, torch.maximum(truth, cover), log_depth), field


def _with_rendered(dice: Dice, scene: Composed, field: Tensor, cutouts: Samples) -> Composed:
    images, truth, log_depth = scene
    side_px = images.shape[2]
    surroundings = F.interpolate(F.adaptive_avg_pool2d(images, 8), side_px, mode="bilinear")
    # In this order, those that get one more instrument come first, and the rest cost no time.
    order = dice.uniform(0, 1).argsort()
    for share in _RENDERED_SHARES:
        few = _fewer(dice, share)
        if not few.batch:
            break
        chosen = order[: few.batch]
        cutout = _random_placing(few, cutouts.draw(few)[0] / 255, side_px)
        cover = cutout[:, 4:5] * field[chosen]
        images[chosen] = _paste_rendered(few, images[chosen], surroundings[chosen], cutout, cover)
        truth[chosen] = torch.maximum(truth[chosen], cover)
        log_depth[chosen] = resting_on(few, log_depth[chosen], -cutout[:, 5:].clamp(min=0.05).log(), cover)
    return Composed(images, truth, log_depth)


def _random_view(dice: Dice, stills: Tensor, side_px: int, turned_share: float) -> Tensor:
    zoom = dice.uniform(0.5, 1.25, 1).clamp(max=1)
    scale = zoom * dice.normal(0.1, 2).exp()
    roll = torch.where(dice.chance(turned_share), dice.uniform(-math.pi, math.pi), dice.normal(0.1))
    shift = dice.uniform(-0.85, 0.85, 2) * (1.05 - zoom)
    # A third are framed as the camera framed them, with no black wedges in their corners.
    plain = dice.chance(0.33 * (1 - turned_share), 1)
    scale = torch.where(plain, scale.clamp(max=1), scale)
    shift = torch.where(plain, shift.clamp(scale - 1, 1 - scale), shift)
    # A wide frame around a narrow field shows the scene squeezed.
    squeezed = dice.chance(0.15 * (1 - turned_share), 1)
    scale = torch.where(squeezed, F.pad(dice.uniform(1.2, 2.4, 1), (0, 1), value=1), scale)
    plain, shift = plain | squeezed, shift * ~squeezed
    return _resampled(dice, stills, scale, roll * ~plain[:, 0], shift, side_px)


def _random_placing(dice: Dice, cutouts: Tensor, side_px: int) -> Tensor:
    """The view stays within the cutout, so the shaft still comes in from the frame's edge."""
    scale = dice.uniform(0.7, 0.99, 2)
    roll = dice.index(4) * (math.pi / 2)
    shift = dice.uniform(-1, 1, 2) * (1 - scale.amax(1, keepdim=True))
    return _resampled(dice, cutouts, scale, roll, shift, side_px)


def _resampled(
    dice: Dice, planes: Tensor, scale: Tensor, roll: Tensor, shift: Tensor, side_px: int
) -> Tensor:
    """Half of them are mirrored too."""
    x, y = (pixel_grid(side_px, side_px, dice.device) * scale[:, None, None]).unbind(-1)
    x = torch.where(dice.chance(0.5, 1, 1), x, -x)
    cos, sin = roll.cos()[:, None, None], roll.sin()[:, None, None]
    grid = torch.stack([x * cos - y * sin, x * sin + y * cos], dim=-1) + shift[:, None, None]
    return F.grid_sample(planes, grid, align_corners=False)


def _paste_rendered(
    dice: Dice, images: Tensor, surroundings: Tensor, cutout: Tensor, cover: Tensor
) -> Tensor:
    side_px = images.shape[2]
    # It shares the scene's light, and takes on the colour that the tissue throws back.
    brightness = surroundings.amax(1, keepdim=True) + 0.05
    light = (brightness / 0.6) ** dice.uniform(0.2, 0.9, 1, 1, 1) * dice.log_uniform(0.7, 1.3, 1, 1, 1)
    tint = ((surroundings + 0.05) / brightness) ** dice.uniform(0, 0.3, 1, 1, 1)
    steel = cutout[:, :3] * light * tint + cutout[:, 3:4] * surroundings
    steel = lens.add_blur(dice, steel.clamp(0, 1), 0.5, side_px / 200)
    shadow = F.interpolate(F.adaptive_avg_pool2d(cover, 16), side_px, mode="bilinear")
    return torch.lerp(images * (1 - shadow * dice.uniform(-0.3, 0.6, 1, 1, 1).clamp(min=0)), steel, cover)


def _add_lookalikes(dice: Dice, images: Tensor, tissue: Tensor) -> tuple[Tensor, Tensor]:
    """Tissue that is as colourless as steel: cavities, char, pale fascia and glints.

    It also gives where the cavities are, since their depth is no longer the still's.
    """
    size = images.shape[2:]
    rough, fine = dice.clouds(1, 14, *size), dice.clouds(1, 60, *size)

    def region(share: float) -> Tensor:
        level = dice.clouds(1, 4, *size) + rough * dice.uniform(0.05, 0.35, 1, 1, 1) - 0.7
        return (level * dice.log_uniform(1, 6, 1, 1, 1)).clamp(0, 1) * _some(dice, share) * tissue

    cavity = region(0.15)
    images = images * (1 - cavity * dice.uniform(0.6, 0.97, 1, 1, 1))
    grey = images.mean(1, keepdim=True)
    char = (0.7 + 0.35 * rough + 0.3 * fine).clamp(0, 1)
    images = torch.lerp(images, grey * 0.25 + images * 0.05, region(0.15) * char)
    images = torch.lerp(images, grey ** dice.uniform(0.3, 0.9, 1, 1, 1), region(0.12) * 0.65)
    return (images + region(0.25) * ((fine + 0.5 * rough - 1.6) * 3).clamp(0, 1)).clamp(0, 1), cavity


def _bloodied(dice: Dice, images: Tensor) -> Tensor:
    size = images.shape[2:]
    blots = dice.clouds(1, 9, *size) + 0.5 * dice.clouds(1, 35, *size) - dice.uniform(0.2, 3, 1, 1, 1)
    blood = images * 0.15 + F.pad(dice.uniform(0.15, 0.5, 1, 1, 1), (0, 0, 0, 0, 0, 2))
    return torch.lerp(images, blood, (2 * blots).clamp(0, 0.9))


def _shift_hue(dice: Dice, images: Tensor) -> Tensor:
    """Makers' cameras show the same tissue from orange to purple. Grey stays grey."""
    turned = images.roll(1, 1) - images.roll(-1, 1)
    return (images + turned * dice.normal(0.1, 1, 1, 1)).clamp(0, 1)


def _add_menu(dice: Dice, images: Tensor) -> tuple[Tensor, Tensor]:
    """A line of text at the top or the bottom, bare or on a row of panels, as a console draws them.

    It also gives where the scene still shows.
    """
    x, y = pixel_grid(images.shape[2], images.shape[3], dice.device).unbind(-1)
    height = dice.uniform(0.04, 0.14, 1, 1, 1)
    middle = (1 - height * dice.uniform(0.5, 1.3, 1, 1, 1)) * torch.where(_some(dice, 0.7), 1, -1)
    down = (y - middle) / height
    across = (x - dice.normal(0.2, 1, 1, 1)).expand_as(down)
    row = (down.abs() < 0.5) * (across.abs() < dice.uniform(0.2, 1.3, 1, 1, 1)) * _some(dice, 0.25)
    panels = row * (across * dice.uniform(0.5, 3, 1, 1, 1) % 1 > 0.04) * _some(dice, 0.75)
    opacity = panels * dice.uniform(0.5, 1.4, 1, 1, 1).clamp(max=1)
    colour = (dice.uniform(0, 0.45, 1, 1, 1) + dice.normal(0.06, 3, 1, 1)).clamp(0, 1)
    ink = lettering(dice, across / height * 2.5, down * 2 + 0.5) * row
    images = torch.lerp(torch.lerp(images, colour, opacity), dice.uniform(0.6, 1, 1, 1, 1), ink)
    return images, opacity < 0.8


def _fewer(dice: Dice, share: float) -> Dice:
    """Dice for about that share of the batch."""
    seed = int(dice.index(2**31)[0])
    return Dice(seed, int(share * dice.batch + seed / 2**31), dice.device)


def _some(dice: Dice, share: float) -> Tensor:
    return dice.chance(share, 1, 1, 1)
