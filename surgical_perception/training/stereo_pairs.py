"""Stereo pairs whose rows nearly line up: real stills in layers, with shafts, threads and chessboards."""

from collections.abc import Callable

import torch
from torch import Tensor

from surgical_perception.networks.cmmcan.layers import cell_centres, look_up
from surgical_perception.sources.render.dice import Dice
from surgical_perception.training.pairs import Pairs, still_views

# From pixels of the right view (B, 2, H, W) to how far a layer covers them, and its grey there.
Shape = Callable[[Tensor], tuple[Tensor, Tensor]]


def layered_pairs(dice: Dice, bank: Tensor, size: tuple[int, int]) -> Pairs:
    pixels = cell_centres(*size, 1, dice.device)
    vertical = _row_error(dice, size)
    ground = dice.uniform(-25, 50, 1, 1, 1) + _relief(dice, pixels, 1.0)
    flow = torch.cat([-ground, vertical], dim=1)
    a, b = still_views(dice, bank, flow, 0.45)
    visible = look_up(torch.ones_like(b), flow)
    makers = (_organs, 0.6), (_chessboard, 0.1), (_shaft, 0.55), (_shaft, 0.2), (_thread, 0.45)
    mean = ground.mean((2, 3), keepdim=True)
    level = mean + ground.std((2, 3), keepdim=True)
    for make, share in makers:
        shape, present = make(dice, size), dice.chance(share, 1, 1, 1)
        level = level + present * dice.log_uniform(1.5, 80, 1, 1, 1)
        # An organ may lie close to the ground; a shaft or a board keeps its own slope.
        follows = dice.uniform(0, 1, 1, 1, 1) * (make is _organs)
        disparity = level + follows * (ground - mean) + _relief(dice, pixels, float(make is _organs))
        own_flow = torch.cat([-disparity, vertical], dim=1)
        (cover_a, grey_a), (cover_b, grey_b) = shape(pixels + own_flow), shape(pixels)
        cover_a, cover_b = cover_a * present, cover_b * present
        textured = dice.log_uniform(0.02, 0.7, 1, 1, 1).clamp(min=float(make is _organs))
        if make in (_organs, _shaft):
            texture_a, texture_b = still_views(dice, bank, own_flow, 0.45)
            grey_a, grey_b = torch.lerp(grey_a, texture_a, textured), torch.lerp(grey_b, texture_b, textured)
        in_front = cover_a > 0.45
        visible = torch.where(
            in_front, look_up(torch.ones_like(b), own_flow), visible * (1 - look_up(cover_b, flow))
        )
        flow = torch.where(in_front, own_flow, flow)
        a, b = torch.lerp(a, grey_a, cover_a), torch.lerp(b, grey_b, cover_b)
    return Pairs(a, b, flow, (visible > 0.5).float(), torch.ones_like(a[:, :, :1, :1]))


def _row_error(dice: Dice, size: tuple[int, int]) -> Tensor:
    """What is left after a plane was fitted; now and then, that of a rig that has just changed."""
    sigma = torch.where(dice.chance(0.06, 1, 1, 1), 3.0, dice.log_uniform(0.03, 0.9, 1, 1, 1))
    return sigma * (0.7 * dice.normal(1, 1, 1, 1) + 0.7 * dice.clouds(1, 4, *size))


def _relief(dice: Dice, pixels: Tensor, bumpiness: float) -> Tensor:
    centred = pixels - pixels.mean((2, 3), keepdim=True)
    slope = dice.normal(1, 2, 1, 1) * dice.log_uniform(0.008, 0.09, 1, 1, 1)
    relief = (slope * centred).sum(1, keepdim=True)
    if not bumpiness:
        return relief
    height, width = pixels.shape[2:]
    strength = dice.log_uniform(0.25, 2.5, 1, 1, 1)
    for cells, height_px in ((4, 5.0), (10, 1.5), (28, 0.35)):
        relief = relief + strength * dice.uniform(0, height_px, 1, 1, 1) * dice.clouds(
            1, cells, height, width
        )
    # Folds: creases where two smooth parts meet.
    return (
        relief + strength * dice.uniform(-6, 6, 1, 1, 1).clamp(min=0) * dice.clouds(1, 6, height, width).abs()
    )


def _axes(dice: Dice, size: tuple[int, int]) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
    """From pixels to those along and across a random direction. A fifth lie nearly along the rows."""
    origin = torch.cat([dice.uniform(0.1 * side, 0.9 * side, 1, 1, 1) for side in size[::-1]], dim=1)
    angle = torch.where(
        dice.chance(0.2, 1, 1, 1), dice.normal(0.1, 1, 1, 1), dice.uniform(-1.6, 1.6, 1, 1, 1)
    )
    angle = angle + torch.pi * dice.chance(0.5, 1, 1, 1)

    def turned(pixels: Tensor) -> tuple[Tensor, Tensor]:
        x, y = (pixels - origin).split(1, dim=1)
        return x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()

    return turned


def _organs(dice: Dice, size: tuple[int, int]) -> Shape:
    outline = dice.clouds(1, 5, *size) + dice.uniform(0, 0.25, 1, 1, 1) * dice.clouds(1, 22, *size)
    cover = ((outline - dice.uniform(0.2, 1.3, 1, 1, 1)) * 70 + 0.5).clamp(0, 1)
    centres = cell_centres(*size, 1, dice.device)
    return lambda pixels: (look_up(cover, (pixels - centres).expand(dice.batch, -1, -1, -1)), cover)


def _shaft(dice: Dice, size: tuple[int, int]) -> Shape:
    """A cylinder with a streak of light and a few bands, whose end opens into jaws."""
    axes, radius, grey = _axes(dice, size), dice.log_uniform(5, 60, 1, 1, 1), dice.uniform(0.05, 1, 1, 1, 1)
    streak, shine = dice.uniform(-0.6, 0.6, 1, 1, 1), dice.uniform(-0.3, 0.7, 1, 1, 1).clamp(min=0)
    opening, band = dice.uniform(-0.3, 0.5, 1, 1, 1).clamp(min=0), dice.uniform(-0.5, 0.5, 1, 1, 1)

    def shape(pixels: Tensor) -> tuple[Tensor, Tensor]:
        along, across = axes(pixels)
        tip = along.clamp(max=0)
        body = radius + 0.06 * along - across.abs()
        jaws = (0.5 * radius + 0.13 * tip) - (across.abs() - 0.4 * radius + opening * tip).abs()
        cover = (torch.where(along > 0, body, jaws) + 0.5).clamp(0, 1)
        around = (across / (radius + 0.06 * along.clamp(min=0))).clamp(-1, 1)
        shading = grey * (1.05 - 0.6 * around**2) + shine * torch.exp(-30 * (around - streak) ** 2)
        rings = ((along / radius * 1.5).sin() * 6).clamp(-1, 1) * (along < 3 * radius)
        return cover, (shading * (1 + band * rings)).clamp(0, 1)

    return shape


def _thread(dice: Dice, size: tuple[int, int]) -> Shape:
    """A thread or a needle."""
    axes, radius, grey = (
        _axes(dice, size),
        dice.log_uniform(0.6, 6, 1, 1, 1),
        dice.uniform(-0.4, 1.1, 1, 1, 1),
    )
    turn, slope = dice.log_uniform(0.005, 0.04, 1, 1, 1), dice.uniform(0, 1.2, 1, 1, 1)
    length = dice.log_uniform(50, 700, 1, 1, 1)

    def shape(pixels: Tensor) -> tuple[Tensor, Tensor]:
        along, across = axes(pixels)
        away = (across - slope / turn * (along * turn).sin()).abs()
        away = away / (1 + (slope * (along * turn).cos()) ** 2).sqrt()
        return (radius - away + 0.5).clamp(0, 1) * (along.abs() < length), grey.clamp(0.06, 1).expand_as(away)

    return shape


def _chessboard(dice: Dice, size: tuple[int, int]) -> Shape:
    axes, side = _axes(dice, size), dice.log_uniform(10, 48, 1, 1, 1)
    tilt, dark = dice.normal(0.0005, 2, 1, 1).clamp(-0.001, 0.001), dice.uniform(0.03, 0.3, 1, 1, 1)
    light, margin = dice.uniform(0.5, 0.95, 1, 1, 1), dice.uniform(0.3, 2, 1, 1, 1)

    def shape(pixels: Tensor) -> tuple[Tensor, Tensor]:
        along, across = axes(pixels)
        scale = side * (1 + tilt[:, :1] * along + tilt[:, 1:] * across).clamp(min=0.3)
        u, v = along / scale, across / scale
        inside = torch.minimum(6 - u.abs(), 4 - v.abs())
        squares = ((torch.pi * u).sin() * side / 3).clamp(-1, 1) * ((torch.pi * v).sin() * side / 3).clamp(
            -1, 1
        )
        white = torch.maximum((squares + 1) / 2, (0.5 - inside * side).clamp(0, 1))
        return ((inside + margin) * side + 0.5).clamp(0, 1), dark + (light - dark) * white

    return shape
