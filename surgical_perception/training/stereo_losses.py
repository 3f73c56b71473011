"""The row matcher's losses."""

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.networks.row_matcher import RANGE_PX, Choice, RowMatch

_HIDDEN_WEIGHT = 0.1  # Disparity behind an occluder can only be guessed.
_EDGE_WEIGHT = 2.0  # Edges and thin things have few pixels.
_EDGE_PX = 3


def row_match_loss(
    match: RowMatch, sharpness: Tensor, truth: Tensor, vertical: Tensor, visible: Tensor, known: Tensor
) -> Tensor:
    """`truth` is the disparity from the window's start. `known` is where it means something, if hidden."""
    in_window = (truth >= 0) & (truth <= RANGE_PX - 8)
    visible, known = visible * in_window, known * in_window
    truth = truth.clamp(0, RANGE_PX - 8)
    at_edge = F.max_pool2d(truth, 5, 1, 2) + F.max_pool2d(-truth, 5, 1, 2) > _EDGE_PX
    weights = (visible + _HIDDEN_WEIGHT * (known - visible)) * (1 + _EDGE_WEIGHT * at_edge)

    truth8, weights8 = truth[..., 4::8, 4::8], weights[..., 4::8, 4::8]
    # A cell at 1/4 belongs to the nearest thing in it, or a thread would own none.
    nearest4, mean4 = F.max_pool2d(truth, 4), F.avg_pool2d(truth, 4)
    truth4, weights4 = torch.where(nearest4 - mean4 > 1, nearest4, mean4), F.max_pool2d(weights, 4)
    error = (match.fine.best().detach() - truth).abs()
    visible2, vertical2 = F.avg_pool2d(visible, 2), F.avg_pool2d(vertical, 2)
    return (
        0.4 * _mean(_bin_entropy(match.bin_logits, truth8, 8), weights8)
        + 0.3 * _mean(((match.coarse - truth8).abs() / 1.0).log1p(), weights8)
        + 0.2 * _mean(_bin_entropy(match.costs.float() * sharpness, truth4, 4), weights4 * (weights4 >= 1))
        + 1.0 * _mean(_choice_loss(match.middle, truth4, 0.4), weights4)
        + 1.5 * _mean(_choice_loss(match.fine, truth, 0.2), weights)
        + 0.3 * _mean(((match.vertical - vertical2.clamp(-2.5, 2.5)).abs() / 0.3).log1p(), visible2)
        + 1.0 * _mean(_wrongness(match.within_3px, (error < 3) * visible), torch.ones_like(visible))
        + 0.5 * _wrongness(match.within_1px, F.avg_pool2d((error < 1) * visible, 2)).mean()
    )


def _bin_entropy(logits: Tensor, truth: Tensor, stride: int) -> Tensor:
    """The truth lies between two bins, which share it."""
    position = ((RANGE_PX - stride - truth) / stride).permute(0, 2, 3, 1).clamp(max=logits.shape[3] - 1.001)
    below = position.long()
    mixed = torch.lerp(logits.gather(3, below), logits.gather(3, below + 1), position - below)
    return (logits.logsumexp(3, keepdim=True) - mixed).permute(0, 3, 1, 2)


def _choice_loss(choice: Choice, truth: Tensor, scale_px: float) -> Tensor:
    """The likelihood of a mixture, with tails so heavy that hopeless pixels do not drown out the rest."""
    misfit = ((torch.cat(list(choice.candidates), dim=1) - truth).abs() / scale_px).log1p()
    return -(torch.cat(list(choice.logits), dim=1).log_softmax(1) - 2 * misfit).logsumexp(1, keepdim=True) / 2


def _wrongness(logits: Tensor, truth: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, truth, reduction="none")


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1e-3)
