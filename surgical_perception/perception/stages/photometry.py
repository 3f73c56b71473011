"""Compares the eyes where a flow says that they show the same, and improves the flow by it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.resample import enlarge, halve
from surgical_perception.networks.cmmcan.layers import look_up

_PIXELS_PER_CELL = 25  # as many independent ones as a blurred cell amounts to
_MAX_STEP_PX = 0.7


class Comparison(NamedTuple):
    """Each is (1, 1, h, w) over the left eye."""

    error: Tensor  # left less right, less their difference in exposure
    slope: Tensor  # of the image, along the rows


def compare(left: Tensor, right: Tensor, flow: Tensor) -> Comparison:
    right = look_up(right, flow)
    both, error = left + right, left - right
    return Comparison(error - local_mean(error, 16), F.pad(both[..., 2:] - both[..., :-2], (1, 1)).mul_(0.25))


def polish(seen: Comparison, prior_px: float) -> Tensor:
    """A Gauss-Newton step in x, as large as the images' noise allows, for a flow that is about this wrong."""
    error, slope = seen.error, seen.slope
    sums = torch.cat([halve(halve(x)) for x in (slope * error, slope * slope, error * error)], dim=1)
    pull, firmness, noise = _blur(sums).split(1, dim=1)
    step = pull / (firmness + (noise + 5e-6) / (_PIXELS_PER_CELL * prior_px**2))
    return enlarge(step.clamp(-_MAX_STEP_PX, _MAX_STEP_PX), error.shape[2:])


def local_mean(planes: Tensor, cell: int) -> Tensor:
    """Over about twice `cell`, a power of two that divides the sides."""
    coarse = planes
    for _ in range(cell.bit_length() - 1):
        coarse = halve(coarse)
    return enlarge(_blur(coarse), planes.shape[2:])


def _blur(planes: Tensor) -> Tensor:
    padded = F.pad(planes, (1, 1, 1, 1), mode="replicate")
    rows = torch.add(padded[..., :-2, :] + padded[..., 2:, :], padded[..., 1:-1, :], alpha=3)
    return torch.add(rows[..., :-2] + rows[..., 2:], rows[..., 1:-1], alpha=3).div_(25)
