"""What the matcher, the tracker and stereo depth share: the working size, and pixels of several sizes."""

import math
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.networks.cmmcan.layers import fold_norms
from surgical_perception.camera.field import dilate
from surgical_perception.camera.limits import MAX_WORKING_PX, MIN_WORKING_PX
from surgical_perception.camera.resample import enlarge, halve, sample_at
from surgical_perception.errors import UserError
from surgical_perception.networks.cmmcan import Cmmcan
from surgical_perception.networks.cmmcan.network import SIDE_MULTIPLE_PX
from surgical_perception.perception.overlay import panels
from surgical_perception.runtime.matcher_weights import load_matcher_network


def inference_network(weights: str | Path | None, working_px: int) -> Cmmcan:
    if not MIN_WORKING_PX <= working_px <= MAX_WORKING_PX:
        raise UserError(f"working_px must be from {MIN_WORKING_PX} to {MAX_WORKING_PX}, not {working_px}")
    network, _ = load_matcher_network(weights)
    fold_norms(network)
    return network


def working_size(height: int, width: int, working_px: int) -> tuple[int, int]:
    """The size that the network sees: at most as many pixels as a 5:4 image `working_px` wide."""
    scale = min(1, working_px * math.sqrt(0.8 / (height * width))) / SIDE_MULTIPLE_PX
    rows, columns = (max(2, math.ceil(side * scale - 0.3)) for side in (height, width))
    return rows * SIDE_MULTIPLE_PX, columns * SIDE_MULTIPLE_PX


def scaled(vectors: Tensor, old: tuple[int, ...], new: tuple[int, ...]) -> Tensor:
    """Displacements (..., 2) in the pixels of one size (height, width) to those of another."""
    return torch.stack([vectors[..., 0] * (new[1] / old[1]), vectors[..., 1] * (new[0] / old[0])], dim=-1)


def moved(points: Tensor, old: tuple[int, ...], new: tuple[int, ...]) -> Tensor:
    """The same for positions, whose origin is the first pixel's centre."""
    return scaled(points + 0.5, old, new) - 0.5


def at_points(planes: Tensor, points: Tensor, size: tuple[int, ...]) -> Tensor:
    """Planes (1, C, h, w) that span an image of `size`, at points (N, 2) of it: (N, C), 0 outside."""
    return sample_at(planes, points[None, None], size)[0, :, 0].T


def on_tissue(small: Tensor, grey: Tensor, field: Tensor) -> Tensor:
    """1 where a feature may lie, at half of `small`'s size: not on the border, a highlight or graphics."""
    half = halve(grey)
    colour = halve(halve(small))
    around = enlarge(F.avg_pool2d(half, 8), half.shape[2:])
    highlight = (half > 0.94) | ((half > 0.55) & (half - around > 0.27))
    # No tissue is this green or blue.
    painted = (colour[:, 1:].amax(1, keepdim=True) - colour[:, :1] > 0.28).float()
    graphics = torch.maximum(painted, panels(colour))
    barred = torch.maximum(highlight.float(), F.interpolate(graphics, half.shape[2:]))
    clear = F.interpolate(field, half.shape[2:], mode="nearest-exact") * (1 - dilate(barred, 3))
    return F.pad(clear[..., 1:-1, 1:-1], (1, 1, 1, 1))


def best_per_cell(scores: Tensor, cell: int) -> tuple[Tensor, Tensor]:
    """The highest of (1, 1, h, w) in each square of `cell`: its score (N,) and its x and y (N, 2)."""
    best, index = F.max_pool2d(scores, cell, ceil_mode=True, return_indices=True)
    index, width = index.flatten(), scores.shape[3]
    return best.flatten(), torch.stack([index % width, index // width], dim=1).float()
