"""The endoscope's field: where an image shows a scene, and not the border or a blinded lens."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

FIELD_PX = 128
_BRIGHTEST_BORDER = 40  # Grey levels. Recorders lift black to 16 or more, and tint it.
_SMALLEST_SPECKLE = 3
_SMALLEST_DETAIL = 0.45  # Grey levels RMS, after the noise's share is taken off.


def field_mask(images: Tensor, speckle_counts: bool = False) -> Tensor:
    """Whole images as RGB in 0..1 (B, 3, 128, 128), to 1 in the field and 0 elsewhere (B, 1, 128, 128).

    With `speckle_counts`, a fine speckle counts as a scene. One image cannot tell that from a covered lens's
    noise, so it is for callers that go on to match two images.
    """
    levels = images.contiguous() * 255
    # Text and logos on the border are thin, or cannot be reached from the field's core.
    clearly, faintly = _differs_from_border(levels)
    marked = dilate(erode(clearly, 5), 5)
    lit = dilate(erode(marked, 19), 19)
    for _ in range(3):
        lit = dilate(lit, 5) * marked
    # The field is convex, so dark tissue between lit tissue belongs to it.
    in_column, in_row = _between(lit, 2), _between(lit, 3)
    # A cavity at the edge has lit tissue on two sides only. So may a border, but that is of one colour.
    cavity = torch.maximum(in_column, in_row) * dilate(erode(erode(dilate(faintly, 3), 3), 5), 5)
    field = torch.maximum(in_column * in_row, cavity)
    blinded = dilate(erode((levels.amin(1, keepdim=True) > 247).float(), 21), 23)
    field = erode(field * (1 - blinded), 5)
    return field * _has_detail(levels.mean(1, keepdim=True), erode(field, 9), speckle_counts)


def field_to_the_edge(field: Tensor, grey: Tensor) -> Tensor:
    """The mask without its margin, at the size of `grey`: near its rim, each pixel's brightness decides."""
    near = F.interpolate(dilate(field, 9), grey.shape[2:], mode="nearest-exact")
    black = (grey * (1 - near)).sum((2, 3), keepdim=True) / (1 - near).sum((2, 3), keepdim=True).clamp(min=1)
    lit = erode((grey > black + _BRIGHTEST_BORDER / 2 / 255).float(), 3)
    return torch.maximum(F.interpolate(field, grey.shape[2:], mode="nearest-exact"), near * lit)


def dilate(mask: Tensor, size: int | tuple[int, int]) -> Tensor:
    """By a square, or by rows and columns."""
    rows, columns = (size, size) if isinstance(size, int) else size
    if not mask.is_cuda:
        return _by_opencv(cv2.dilate, mask, size)
    wide = F.max_pool2d(mask, (1, columns), stride=1, padding=(0, columns // 2))
    return F.max_pool2d(wide, (rows, 1), stride=1, padding=(rows // 2, 0))


def erode(mask: Tensor, size: int | tuple[int, int]) -> Tensor:
    return -dilate(-mask, size) if mask.is_cuda else _by_opencv(cv2.erode, mask, size)


def _by_opencv(operation: Callable[..., object], mask: Tensor, size: int | tuple[int, int]) -> Tensor:
    """It is ten times faster than torch here."""
    box = np.ones((size, size) if isinstance(size, int) else size, np.uint8)
    result = torch.empty_like(mask, memory_format=torch.contiguous_format)
    for source, target in zip(mask.numpy(), result.numpy(), strict=True):
        operation(source[0], box, target[0])
    return result


def _differs_from_border(levels: Tensor) -> tuple[Tensor, Tensor]:
    """Two masks: where the image differs from the border's colour clearly, and where at least faintly.

    The border's colour is that of two dark corners that agree. If no two do, it is black.
    """
    ends = (slice(1, 6), slice(-6, -1))
    corners = torch.stack([levels[..., rows, columns] for rows in ends for columns in ends], dim=1)
    # Medians, because the field's edge may cross a corner.
    colour = corners.flatten(3).median(3).values  # (B, 4 corners, 3)
    noise = corners.diff(dim=3).diff(dim=4).abs().flatten(2).median(2).values * 0.6
    agrees = (colour[:, :, None] - colour[:, None]).abs().amax(3) < 2 + noise[..., None]
    brightness = colour.amax(2)
    is_border = (agrees.sum(2) > 1) & (brightness < _BRIGHTEST_BORDER)
    darkest = torch.where(is_border, brightness + noise, 999).argmin(1, keepdim=True)
    colour_and_noise = torch.cat([colour, noise[..., None]], dim=2) * is_border[..., None]
    border = colour_and_noise.gather(1, darkest[..., None].expand(-1, 1, 4))[:, 0, :, None, None]
    border_colour, border_noise = border[:, :3], border[:, 3:]
    beyond_noise = (levels - border_colour).abs().amax(1, keepdim=True) - 2.5 * border_noise
    return (beyond_noise > 5).float(), (beyond_noise > 1.5).float()


def _between(mask: Tensor, axis: int) -> Tensor:
    """1 from the first marked pixel to the last, along each line of that axis."""
    seen = mask.cumsum(axis)
    return ((seen > 0) & (seen - mask < mask.sum(axis, keepdim=True))).float()


def _has_detail(grey: Tensor, inside: Tensor, speckle_counts: bool) -> Tensor:
    """A covered lens shows only smooth light and noise. Halving the size quarters the noise's energy."""
    fine, coarse = _detail_energy(grey, inside), _detail_energy(F.avg_pool2d(grey, 2), inside[..., ::2, ::2])
    detail = coarse - 0.45 * fine > _SMALLEST_DETAIL**2
    if speckle_counts:
        detail = detail | (fine > _SMALLEST_SPECKLE**2)
    return detail & (inside.mean((2, 3), keepdim=True) > 0.01)


def _detail_energy(grey: Tensor, inside: Tensor) -> Tensor:
    detail = (grey[..., 1:-1, 1:-1] - F.avg_pool2d(grey, 3, stride=1)).square()
    inside = inside[..., 1:-1, 1:-1]
    return (detail * inside).sum((2, 3), keepdim=True) / inside.sum((2, 3), keepdim=True).clamp(min=1)
