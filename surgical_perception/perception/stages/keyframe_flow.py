"""Where each part of an earlier view is now."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from surgical_perception.camera.image import as_planes
from surgical_perception.networks.cmmcan import Cmmcan


class Views(NamedTuple):
    """uint8 greys (h, w, 1), with sides that are multiples of 32."""

    then: Any
    now: Any


class Flow(NamedTuple):
    flow: Tensor  # (h/4, w/4, 3): x and y in the views' pixels, and the logit of being within 3 px


class KeyframeFlow(nn.Module):
    def __init__(self, network: Cmmcan) -> None:
        super().__init__()
        self.network = network

    def forward(self, plan: None, views: Views, state: None) -> tuple[Flow, None]:
        then, now = self.network.encode(torch.cat([as_planes(view) for view in views]), finest=1).split()
        flow, logits, _ = self.network.match(then, now.descriptors).levels[-1]
        return Flow(torch.cat([flow, logits[:, 1:]], dim=1)[0].permute(1, 2, 0).contiguous()), None
