"""Small patches around points: where to start a track, and the last tenths of a pixel of following it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.resample import halve
from surgical_perception.networks.cmmcan.layers import window_offsets

_RADIUS = 5
_SPACING_PX = 1.3  # Between a patch's samples: fewer of them reach as far.
SIDE = 2 * _RADIUS + 1
_MAX_STEP = 1.0


class Aligned(NamedTuple):
    points: Tensor  # (N, 2)
    shapes: Tensor  # (N, 2, 2)
    fits: Tensor  # (N,) bool. Where it does not, the point and the shape are as they were.
    likeness: Tensor  # (N,): the correlation with the template
    detail: Tensor  # (N,): the energy of its slopes in the direction that it could slide in most easily


def corner_strength(grey: Tensor) -> Tensor:
    """The structure tensor's smaller eigenvalue (Shi and Tomasi), at half the size of (1, 1, H, W)."""
    half = halve(grey)
    dx = F.pad(half[..., 2:] - half[..., :-2], (1, 1))
    dy = F.pad(half[..., 2:, :] - half[..., :-2, :], (0, 0, 1, 1))
    xx, yy, xy = F.avg_pool2d(torch.cat([dx * dx, dy * dy, dx * dy], dim=1), 3, 1, 1).split(1, dim=1)
    return _smaller_eigenvalue(xx, yy, xy) / (half + 0.1)


def _smaller_eigenvalue(xx: Tensor, yy: Tensor, xy: Tensor) -> Tensor:
    return (xx + yy - ((xx - yy).square() + 4 * xy.square()).sqrt()) / 2


def sample_patches(grey: Tensor, points: Tensor, shapes: Tensor) -> Tensor:
    """(N, SIDE²) around points (N, 2), with zero mean and unit length, so that the light cancels.

    `shapes` (N, 2, 2) say how each is turned and stretched.
    """
    offsets = F.pad(window_offsets(_RADIUS, grey.device) * _SPACING_PX, (0, 0, 0, 1), value=1)
    maps = torch.cat([shapes, points[..., None] + 0.5], dim=2)
    x, y = (
        torch.addmm(-offsets[2], maps[:, axis], offsets, alpha=2 / grey.shape[3 - axis]) for axis in (0, 1)
    )
    grid = torch.stack([x, y]).permute(1, 2, 0)[None]
    patches = F.grid_sample(grey, grid, padding_mode="border", align_corners=False)[0, 0]
    return F.normalize(patches - patches.mean(1, keepdim=True), dim=1, eps=1e-3)


def align(
    templates: Tensor, grey: Tensor, points: Tensor, shapes: Tensor, steps: int, least: float, reach_px: float
) -> Aligned:
    """Lucas-Kanade, inverse compositional: `steps` for the place, and half a step for the shape.

    A result fits if its likeness is at `least` so, and it has moved by less than `reach_px`.
    """
    start = points
    squares = templates.view(-1, SIDE, SIDE)
    dx = F.pad(squares[..., 2:] - squares[..., :-2], (1, 1))
    dy = F.pad(squares[:, 2:] - squares[:, :-2], (0, 0, 1, 1))
    slopes = torch.stack([dx, dy], dim=1).flatten(2) / (2 * _SPACING_PX)
    xx, yy = slopes.square().sum(2).unbind(1)
    xy = (slopes[:, 0] * slopes[:, 1]).sum(1)
    # The rim has no slopes. Their mean is a ramp's, along which a shift looks like a change of light.
    mean_x, mean_y = (slopes.sum(2) / (SIDE * (SIDE - 2)) ** 0.5).unbind(1)
    detail = _smaller_eigenvalue(xx - mean_x**2, yy - mean_y**2, xy - mean_x * mean_y)
    damping = 0.02 * (xx + yy) + 1e-4  # Along an edge, the network knows better.
    xx, yy = xx + damping, yy + damping
    inverse = torch.stack([yy, -xy, -xy, xx], dim=1).view(-1, 2, 2) / (xx * yy - xy * xy)[:, None, None]
    for _ in range(steps):
        patches = sample_patches(grey, points, shapes)
        pulls = slopes * (patches - templates)[:, None]
        step = (inverse * pulls.sum(2)[:, None]).sum(2).clamp(-_MAX_STEP, _MAX_STEP)
        points = points - (shapes * step[:, None]).sum(2)
    offsets = window_offsets(_RADIUS, grey.device).T * _SPACING_PX
    firmness = slopes.square() @ offsets.square()
    pulls = pulls - slopes * (slopes * step[..., None]).sum(1, keepdim=True)  # What that step has mended.
    bend = (pulls @ offsets) / (firmness + 0.3 * firmness.mean((1, 2), keepdim=True) + 1e-3)
    likeness = (templates * patches).sum(1)
    fits = (likeness > least) & ((points - start).norm(dim=1) < reach_px)
    shapes = shapes - 0.5 * composed(shapes, bend.clamp(-0.1, 0.1)) * fits[:, None, None]
    return Aligned(torch.where(fits[:, None], points, start), shapes, fits, likeness, detail)


def composed(a: Tensor, b: Tensor) -> Tensor:
    """The products of 2x2 matrices. bmm is slow on so many so small ones."""
    return (a[..., None] * b[:, None]).sum(2)
