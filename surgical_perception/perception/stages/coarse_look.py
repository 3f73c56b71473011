"""A pair matched in two dimensions by CMMCAN, for when it is not known how the eyes' rows lie."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.camera.working_size import working_size
from surgical_perception.networks.cmmcan import Cmmcan
from surgical_perception.perception.checks.probe import GRID, SURE_LOGIT
from surgical_perception.perception.stages.sizes import rescale_vectors
from surgical_perception.perception.stages.view import View

_LOOK_PX = 384


class Pair(NamedTuple):
    left: Tensor
    right: Tensor
    left_map: Tensor | None
    right_map: Tensor | None


class Probe(NamedTuple):
    probe: Tensor  # the flow on the checks' grid (24, 32, 2), NaN where it is unsure


class CoarseLook(nn.Module):
    def __init__(self, network: Cmmcan) -> None:
        super().__init__()
        self.network = network

    def forward(self, plan: None, pair: Pair, state: None) -> tuple[Probe, None]:
        size = working_size(pair.left.shape, _LOOK_PX)
        views = (
            View(pair.left, pair.left_map, in_colour=False),
            View(pair.right, pair.right_map, in_colour=False),
        )
        left, right = self.network.encode(torch.cat([view.grey(size) for view in views]), finest=1).split()
        is_rig = torch.ones(1, 1, 1, 1, device=pair.left.device)
        level = self.network.match(left, right.descriptors, is_rig).levels[-1]
        found = F.interpolate(torch.cat([level.flow, level.logits], dim=1), GRID, mode="bilinear")[0].permute(
            1, 2, 0
        )
        flow = rescale_vectors(found[..., :2], size, pair.left.shape)
        return Probe(torch.where(found[..., 2:3] > SURE_LOGIT, flow, torch.nan)), None
