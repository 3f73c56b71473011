"""Depth from one image, by Surgical-DINO."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.camera.resample import enlarge
from surgical_perception.networks.surgical_dino import SurgicalDino
from surgical_perception.perception.checks.view_check import view_shares
from surgical_perception.perception.stages.masks import Masks
from surgical_perception.perception.stages.view import View


class MonoOutputs(NamedTuple):
    depth: Tensor  # (H, W)
    shares: Tensor  # for the view's check


class MonoStage(nn.Module):
    def __init__(self, network: SurgicalDino) -> None:
        super().__init__()
        network.encoder.merge_lora()
        self.network = network

    def forward(self, view: View, masks: Masks) -> MonoOutputs:
        side = self.network.config.input_px
        small = view.colour((side, side))
        # Masking at an odd multiple of the network's size leaves the enlargement exact, and cheap.
        depth = self.network(small)
        depth = enlarge(depth, (3 * depth.shape[2], 3 * depth.shape[3]))
        field = F.interpolate(masks.field, depth.shape[2:], mode="nearest-exact")
        depth = enlarge(torch.where(field > 0, depth, torch.nan), view.shape)
        return MonoOutputs(depth[0, 0], view_shares(small, masks.field))
