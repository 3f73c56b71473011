"""Equation 4 of the Surgical-DINO paper. Depths are (B, 1, H, W), and unknown truth is NaN."""

import torch
from torch import Tensor

PIXEL_WEIGHT, SCALE_INVARIANCE, GRADIENT_WEIGHT = 1.0, 0.85, 0.5
STRIDES = (1, 2, 4, 6)


def pixel_loss(depth: Tensor, truth: Tensor) -> Tensor:
    error, known = _log_error(depth, truth)
    count = known.sum((1, 2, 3)).clamp(min=1)
    mean_square, mean = error.square().sum((1, 2, 3)) / count, error.sum((1, 2, 3)) / count
    return PIXEL_WEIGHT * (mean_square - SCALE_INVARIANCE * mean.square() + 1e-8).sqrt().mean()


def gradient_loss(depth: Tensor, truth: Tensor) -> Tensor:
    error, known = _log_error(depth, truth)
    total = torch.zeros(len(depth), device=depth.device)
    for stride in STRIDES:
        g, ok = error[..., ::stride, ::stride], known[..., ::stride, ::stride]
        across = g.diff(dim=3).abs() * (ok[..., 1:] & ok[..., :-1])
        down = g.diff(dim=2).abs() * (ok[..., 1:, :] & ok[..., :-1, :])
        total = total + across.sum((1, 2, 3)) + down.sum((1, 2, 3))
    return GRADIENT_WEIGHT * (total / known.sum((1, 2, 3)).clamp(min=1)).mean()


def _log_error(depth: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    known = truth > 0
    return (depth.log() - torch.where(known, truth, 1).log()) * known, known
