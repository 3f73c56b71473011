"""Equations 12 to 15 of the CMMCAN paper, and a loss on the confidence."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.networks.cmmcan import Cmmcan
from surgical_perception.networks.cmmcan.coarse import CoarseMatch
from surgical_perception.networks.cmmcan.layers import cell_centres
from surgical_perception.networks.cmmcan.ofr import Level
from surgical_perception.training import distributed
from surgical_perception.training.pairs import Pairs

_HIDDEN_WEIGHT = 0.15  # Flow behind an occluder can only be guessed.
_LEVEL_WEIGHTS = {16: 0.3, 8: 0.4, 4: 0.6, 2: 1.0, 1: 0.6}


class MatcherObjective(nn.Module):
    """The weighted sum. Each loss learns its own scale (Kendall et al. 2018), beside a fixed priority."""

    priorities: Tensor

    def __init__(self, network: Cmmcan) -> None:
        super().__init__()
        self.network = network
        self.log_scales = nn.Parameter(torch.tensor([0.5, -2.0, 0.5, -0.5]))
        self.register_buffer("priorities", torch.tensor([0.25, 0.1, 2.0, 0.4]), persistent=False)

    def forward(self, pairs: Pairs, known: Tensor) -> Tensor:
        a, b = self.network.encode(torch.cat([pairs.a, pairs.b])).split()
        matching = self.network.match(a, b.descriptors, pairs.rig)

        weights = pairs.visible + _HIDDEN_WEIGHT * (known - pairs.visible)
        flows = [level.flow for level in matching.levels] + [self.network.dense_flow(matching.levels[-1])]
        flow = sum(flow_loss(flow, pairs.flow, weights) for flow in flows)
        confidence = [confidence_loss(level, pairs.flow, pairs.visible) for level in matching.levels]
        attention, position = coarse_losses(matching.coarse, pairs.flow, pairs.visible)
        losses = torch.stack([attention, position, flow, confidence[-1] + 0.3 * sum(confidence[1:-1])])  # type: ignore[list-item]
        return (self.priorities * (losses / self.log_scales.exp() + self.log_scales)).sum()


def coarse_losses(match: CoarseMatch, truth: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
    """Cross-entropy of the attention against the true cell, and the position's squared error in cells."""
    truth, visible = F.avg_pool2d(truth, 16) / 16, F.avg_pool2d(visible, 16) > 0.6
    height, width = truth.shape[2:]
    target = (cell_centres(height, width, 1, truth.device) + truth).flatten(2).mT
    cells = cell_centres(height, width, 1, truth.device).flatten(2).mT
    # The true position lies between four cells, which share it.
    shares = (1 - (target[:, :, None] - cells[:, None]).abs()).clamp(min=0)
    shares = (shares[..., 0] * shares[..., 1]).square()
    entropy = -(shares * match.log_attention).sum(2) / shares.sum(2).clamp(min=1e-6)
    square_error = (match.flow - truth.flatten(2).mT).square().sum(2)
    visible = visible.flatten(1)
    return _mean(entropy, visible), _mean(square_error, visible & (square_error < 2))


def flow_loss(flow: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """Huber, then a logarithm, so that hopeless pixels do not drown out tenths of a pixel."""
    stride = truth.shape[3] // flow.shape[3]
    error = F.smooth_l1_loss(flow, _at_centres(truth, stride), reduction="none", beta=0.02 * stride)
    scale = 0.25 * max(stride, 2)
    return _LEVEL_WEIGHTS[stride] * _mean(
        (error.sum(1, keepdim=True) / scale).log1p(), _at_centres(weights, stride)
    )


def confidence_loss(level: Level, truth: Tensor, visible: Tensor) -> Tensor:
    """Whether a cell is visible and within 1 and 3 px; coarser levels get proportionally more."""
    stride = truth.shape[3] // level.flow.shape[3]
    error = (level.flow.detach() - _at_centres(truth, stride)).norm(dim=1, keepdim=True) * 2 / stride
    right = torch.cat([error < 1, error < 3], dim=1) * _at_centres(visible, stride)
    return F.binary_cross_entropy_with_logits(level.logits, right)


def _at_centres(planes: Tensor, stride: int) -> Tensor:
    return F.interpolate(planes, scale_factor=1 / stride, mode="bilinear") if stride > 1 else planes


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """Each process's share of the whole batch's mean: their gradients are averaged afterwards."""
    return (values * weights).sum() / (distributed.mean(weights.sum().float()) + 1e-3)
