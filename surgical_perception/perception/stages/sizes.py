"""Points in the pixels of several sizes."""

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.resample import sample_at

Size = tuple[int, int]  # height and width


def rescale_vectors(vectors: Tensor, old: tuple[int, ...], new: tuple[int, ...]) -> Tensor:
    """Displacements (..., 2) in the pixels of one size to those of another."""
    return torch.stack([vectors[..., 0] * (new[1] / old[1]), vectors[..., 1] * (new[0] / old[0])], dim=-1)


def rescale_points(points: Tensor, old: tuple[int, ...], new: tuple[int, ...]) -> Tensor:
    """The same for positions, whose origin is the first pixel's centre."""
    return rescale_vectors(points + 0.5, old, new) - 0.5


def at_points(planes: Tensor, points: Tensor, size: tuple[int, ...]) -> Tensor:
    """Planes (1, C, h, w) that span an image of `size`, at points (N, 2) of it: (N, C), 0 outside."""
    return sample_at(planes, points[None, None], size)[0, :, 0].T


def cell_indices(points: Tensor, size: tuple[int, ...], plane: Tensor) -> Tensor:
    """For points (N, 2) of an image of `size`, the nearest cells of the flattened plane that spans it."""
    height, width = plane.shape[2:]
    x, y = rescale_points(points, size, (height, width)).nan_to_num().round().long().unbind(1)
    return y.clamp(0, height - 1) * width + x.clamp(0, width - 1)


def best_per_cell(scores: Tensor, cell: int) -> tuple[Tensor, Tensor]:
    """The highest of (1, 1, h, w) in each square of `cell`: its score (N,) and its x and y (N, 2)."""
    best, index = F.max_pool2d(scores, cell, ceil_mode=True, return_indices=True)
    index, width = index.flatten(), scores.shape[3]
    return best.flatten(), torch.stack([index % width, index // width], dim=1).float()
