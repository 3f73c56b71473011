"""A last photometric step on dense disparity, as large as the images' noise allows."""

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.resample import enlarge
from surgical_perception.networks.cmmcan.layers import look_up

_PRIOR_PX = 0.13  # About the network's own error on clean images.
_WINDOW_PIXELS = 25
_MAX_STEP_PX = 0.5


def polish_across(greys: Tensor, flow: Tensor) -> Tensor:
    """The horizontal flow (1, 1, H, W) between two greys, after one Gauss-Newton step."""
    left, right = greys[:1], look_up(greys[1:], flow)
    both, error = left + right, left - right
    slope = F.pad(both[..., 2:] - both[..., :-2], (1, 1)) / 4
    error = error - local_mean(error, 8)  # The eyes are not exposed alike.
    pull, firmness, noise = local_mean(
        torch.cat([slope * error, slope * slope, error * error], dim=1), 4
    ).split(1, 1)
    step = pull / (firmness + (noise + 5e-6) / (_WINDOW_PIXELS * _PRIOR_PX**2))
    return flow[:, :1] + step.clamp(-_MAX_STEP_PX, _MAX_STEP_PX)


def local_mean(planes: Tensor, cell: int) -> Tensor:
    coarse = F.interpolate(planes, scale_factor=1 / cell, mode="bilinear", antialias=True)
    return enlarge(coarse, planes.shape[2:])
