"""Small patches around points: where to start a track, and the last tenth of a pixel of following it."""

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.resample import halve

_RADIUS = 6
_SIDE = 2 * _RADIUS + 1
_MAX_STEP_PX = 1.0


def corner_strength(grey: Tensor) -> Tensor:
    """The structure tensor's smaller eigenvalue (Shi and Tomasi), at half the size of (1, 1, H, W)."""
    half = halve(grey)
    dx = F.pad(half[..., 2:] - half[..., :-2], (1, 1))
    dy = F.pad(half[..., 2:, :] - half[..., :-2, :], (0, 0, 1, 1))
    xx, yy, xy = F.avg_pool2d(torch.cat([dx * dx, dy * dy, dx * dy], dim=1), 3, 1, 1).split(1, dim=1)
    return (xx + yy - ((xx - yy).square() + 4 * xy.square()).sqrt()) / (2 * (half + 0.1))


def cut(grey: Tensor, points: Tensor) -> Tensor:
    """Patches (N, side, side) around points (N, 2), with zero mean and unit length, so light cancels."""
    # A patch's pixels share one fraction, so two blends of a block do what grid_sample would, sooner.
    block = _SIDE + 1
    padded = F.pad(grey[0, 0], (block,) * 4)
    corner = points.nan_to_num() + (block - _RADIUS)
    x, y = (corner[:, axis].clamp(0, padded.shape[1 - axis] - block) for axis in (0, 1))
    steps = torch.arange(block, device=grey.device)
    starts, offsets = y.long() * padded.shape[1] + x.long(), steps[:, None] * padded.shape[1] + steps
    blocks = (
        padded.flatten()
        .index_select(0, (starts[:, None] + offsets.flatten()).flatten())
        .view(-1, block, block)
    )
    blocks = torch.lerp(blocks[:, :-1], blocks[:, 1:], y.frac()[:, None, None])
    patches = torch.lerp(blocks[..., :-1], blocks[..., 1:], x.frac()[:, None, None]).flatten(1)
    return F.normalize(patches - patches.mean(1, keepdim=True), dim=1, eps=1e-3).view(-1, _SIDE, _SIDE)


def align(templates: Tensor, grey: Tensor, points: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Lucas-Kanade from `points` to where `grey` looks like the templates, and the correlation there."""
    for _ in range(steps):
        patches = cut(grey, points)
        # The mean of both gradients makes a step there and back cancel.
        both, error = templates + patches, (templates - patches)[:, 1:-1, 1:-1]
        dx, dy = (both[:, 1:-1, 2:] - both[:, 1:-1, :-2]) / 4, (both[:, 2:, 1:-1] - both[:, :-2, 1:-1]) / 4
        xx, yy, xy, xe, ye = (
            (u * v).sum((1, 2)) for u, v in ((dx, dx), (dy, dy), (dx, dy), (dx, error), (dy, error))
        )
        damping = 0.02 * (xx + yy) + 1e-4  # Along an edge, the network knows better.
        xx, yy = xx + damping, yy + damping
        step = torch.stack([yy * xe - xy * ye, xx * ye - xy * xe], dim=1) / (xx * yy - xy * xy)[:, None]
        points = points + step.clamp(-_MAX_STEP_PX, _MAX_STEP_PX)
    return points, (templates * patches).sum((1, 2))


def refine(
    templates: Tensor, grey: Tensor, points: Tensor, steps: int, likeness: float, reach_px: float
) -> Tensor:
    """`align`'s result where it is alike enough and near enough, else the points as they were."""
    aligned, correlation = align(templates, grey, points, steps)
    trusted = (correlation > likeness) & ((aligned - points).norm(dim=1) < reach_px)
    return torch.where(trusted[:, None], aligned, points)
