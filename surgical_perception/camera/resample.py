"""Planes (B, C, H, W) at other pixels or another size."""

import cv2
import numpy as np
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


def shift_rows(plane: Tensor, rows: Tensor) -> Tensor:
    """(1, 1, H, W) as it is at y + `rows` · (x, y, 1). Beyond its edge, the last row repeats."""
    height, width = plane.shape[2:]
    if not plane.is_cuda:
        source = np.array([[1, 0, 0], [0, 1, 0]]) + np.outer([0, 1], rows.numpy())
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        shifted = cv2.warpAffine(
            plane[0, 0].numpy(), source, (width, height), None, flags, cv2.BORDER_REPLICATE
        )
        return torch.from_numpy(shifted)[None, None]
    x, y = torch.arange(width, device=plane.device), torch.arange(height, device=plane.device)[:, None]
    y = (y + rows[0] * x + rows[1] * y + rows[2]).clamp(0, height - 1)
    return sample_at(plane, torch.stack([x.expand_as(y).float(), y], dim=-1)[None])
