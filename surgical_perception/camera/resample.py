"""Planes (B, C, H, W) at other pixels or another size."""

import cv2
import torch
from torch import Tensor
from torch.nn import functional as F


def sample_at(planes: Tensor, pixels: Tensor, size: tuple[int, ...] | None = None) -> Tensor:
    """Bilinear samples at x and y (B, h, w, 2), in the pixels of an image of `size`; 0 outside."""
    height, width = size or planes.shape[2:]
    x, y = (pixels[..., axis] * (2 / side) + (1 / side - 1) for axis, side in enumerate((width, height)))
    # Interleaving x and y would take longer than the sampling.
    return F.grid_sample(planes, torch.stack([x, y]).permute(1, 2, 3, 0), align_corners=False)


def halve(planes: Tensor) -> Tensor:
    """The mean of each 2x2 square, for even sides. On a CPU, avg_pool2d takes seven times as long."""
    rows = planes[..., ::2, :] + planes[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) * 0.25


def enlarge(planes: Tensor, size: tuple[int, ...]) -> Tensor:
    """Bilinear, for float32 planes that need no gradient."""
    if planes.is_cuda:
        return F.interpolate(planes, size[:2], mode="bilinear")
    return _resized_by_opencv(planes, size, cv2.INTER_LINEAR)  # Six times faster than torch.


def enlarge_nearest(planes: Tensor, size: tuple[int, ...]) -> Tensor:
    if planes.shape[2:] == size[:2]:
        return planes
    if planes.is_cuda:
        return F.interpolate(planes, size[:2], mode="nearest-exact")
    return _resized_by_opencv(planes, size, cv2.INTER_NEAREST_EXACT)


def _resized_by_opencv(planes: Tensor, size: tuple[int, ...], interpolation: int) -> Tensor:
    large = planes.new_empty(*planes.shape[:2], *size[:2])
    for source, target in zip(planes.flatten(0, 1).numpy(), large.flatten(0, 1).numpy(), strict=True):
        cv2.resize(source, target.shape[::-1], target, interpolation=interpolation)
    return large
