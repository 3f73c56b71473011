"""Compares the eyes where a flow says that they show the same, and improves the flow by it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.resample import enlarge, halve
from surgical_perception.networks.cmmcan.layers import look_up

_CELL_PX, _VERTICAL_CELL_PX = 4, 16
_REACH = 1.25  # A blurred cell amounts to a square of independent pixels that is this much wider.
_MAX_STEP_PX = 0.7


class Comparison(NamedTuple):
    """Each is (1, 1, h, w) over the left eye."""

    error: Tensor  # left less right, less their difference in exposure
    slope: Tensor  # of the image, along the rows
    rise: Tensor  # and down the columns


def compare(left: Tensor, right: Tensor, flow: Tensor) -> Comparison:
    right = look_up(right, flow)
    both, error = (left + right).mul_(0.25), left - right
    slope = F.pad(both[..., 2:] - both[..., :-2], (1, 1))
    rise = F.pad(both[..., 2:, :] - both[..., :-2, :], (0, 0, 1, 1))
    return Comparison(error.sub_(local_mean(error, 16)), slope, rise)


def polish(seen: Comparison, prior_px: float) -> tuple[Tensor, Comparison]:
    """The step in x for a flow that is about this wrong, and the comparison after it."""
    error, slope, rise = seen
    error = torch.addcmul(error, rise, _step(error, rise, _VERTICAL_CELL_PX, prior_px), value=-1)
    step = _step(error, slope, _CELL_PX, prior_px)
    return step, Comparison(error.addcmul_(slope, step, value=-1), slope, rise)


def _step(error: Tensor, slope: Tensor, cell: int, prior_px: float) -> Tensor:
    """One of Gauss and Newton's, as large as the images' noise allows."""
    pull, firmness, noise = (coarse_mean(x, cell) for x in (slope * error, slope * slope, error * error))
    step = pull / (firmness + (noise + 5e-6) / (_REACH * cell * prior_px) ** 2)
    return enlarge(step.clamp(-_MAX_STEP_PX, _MAX_STEP_PX), error.shape[2:])


def local_mean(planes: Tensor, cell: int) -> Tensor:
    return enlarge(coarse_mean(planes, cell), planes.shape[2:])


def coarse_mean(planes: Tensor, cell: int) -> Tensor:
    """One value for each square of `cell`, a power of two that divides the sides, over about twice that."""
    for _ in range(cell.bit_length() - 1):
        planes = halve(planes)
    return _blur(planes)


def _blur(planes: Tensor) -> Tensor:
    padded = F.pad(planes, (1, 1, 1, 1), mode="replicate")
    rows = torch.add(padded[..., :-2, :] + padded[..., 2:, :], padded[..., 1:-1, :], alpha=3)
    return torch.add(rows[..., :-2] + rows[..., 2:], rows[..., 1:-1], alpha=3).div_(25)
