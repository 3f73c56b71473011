"""What Surgical-DINO's encoder gives: depth from one image, and where the instruments are."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.camera.resample import enlarge
from surgical_perception.networks.cmmcan.layers import look_up
from surgical_perception.networks.instrument_head import InstrumentHead
from surgical_perception.networks.surgical_dino import SurgicalDino
from surgical_perception.perception.checks.view_check import view_shares
from surgical_perception.perception.stages.masks import Masks
from surgical_perception.perception.stages.view import View

_STEADYING = 0.8  # The logit by which a pixel leans to what it was a frame ago.


class Seen(NamedTuple):
    depth: Tensor | None = None  # (H, W)
    shares: Tensor | None = None  # for the view's check
    instruments: Tensor | None = None  # logits (1, 1, S, S)


class MonoStage(nn.Module):
    """A head belongs to one adapter. If depth has another, as a user's own may, the encoder runs twice."""

    def __init__(
        self, network: SurgicalDino | None, head: InstrumentHead | None, heads_own: SurgicalDino | None
    ) -> None:
        super().__init__()
        self.network, self.head, self.heads_own = network, head, heads_own
        for each in filter(None, (network, heads_own)):
            each.encoder.merge_lora()

    def forward(self, view: View, masks: Masks, depth: bool, instruments: bool) -> Seen:
        seen, taps = Seen(), None
        if depth:
            assert self.network
            small, taps = _encoded(self.network, view)
            # Masking at an odd multiple of the network's size leaves the enlargement exact, and cheap.
            found = self.network.depth_from(taps)
            found = enlarge(found, (3 * found.shape[2], 3 * found.shape[3]))
            field = F.interpolate(masks.field, found.shape[2:], mode="nearest-exact")
            found = enlarge(torch.where(field > 0, found, torch.nan), view.shape)
            seen = Seen(found[0, 0], view_shares(small, masks.field))
        if instruments:
            network = self.heads_own or self.network
            assert network and self.head
            if taps is None or self.heads_own:
                small, taps = _encoded(network, view)
            seen = seen._replace(instruments=self.head(taps, small))
        return seen


def _encoded(network: SurgicalDino, view: View) -> tuple[Tensor, list[Tensor]]:
    small = view.colour((network.config.input_px, network.config.input_px))
    return small, network.encode(small)


def carried(logits: Tensor, flow: Tensor) -> Tensor:
    """The frame before's, moved on by the flow from it, which is in shares of the image's sides."""
    height, width = logits.shape[2:]
    x, y = enlarge(flow, (height, width)).split(1, dim=1)
    # The flow that starts at a pixel stands in for the one that ends there.
    return look_up(logits, torch.cat([-x * width, -y * height], dim=1))


def steadied(logits: Tensor, before: Tensor | None) -> Tensor:
    return logits if before is None else logits + _STEADYING * before.clamp(-1, 1)
