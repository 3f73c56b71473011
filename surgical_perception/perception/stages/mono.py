"""What Surgical-DINO's encoder gives: depth from one image, and where the instruments are."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from surgical_perception.camera.resample import enlarge, enlarge_nearest
from surgical_perception.networks.cmmcan.layers import look_up
from surgical_perception.networks.instrument_head import InstrumentHead
from surgical_perception.networks.surgical_dino import SurgicalDino
from surgical_perception.perception.checks.view_check import view_shares
from surgical_perception.perception.stages.masks import Masks
from surgical_perception.perception.stages.sizes import Size
from surgical_perception.perception.stages.view import View

_STEADYING = 0.8  # The logit by which a pixel leans to what it was a frame ago.
_DEPTH_MEMORY, _FLICKER = 0.85, 0.04  # The frame before's weight, and the change at which that fades.
_GLANCE = (32, 32)
_CUT = 0.06  # The mean change of a glance, in 0..1, from which two frames have nothing to do with each other.
_MASKED_PX = 192  # At least.


class Seen(NamedTuple):
    depth: Tensor | None = None  # (1, 1, h, w), as the network gives it
    shares: Tensor | None = None  # for the view's check
    instruments: Tensor | None = None  # logits (1, 1, S, S)


class SteadyDepth(NamedTuple):
    depth: Tensor
    glance: Tensor


class MonoStage(nn.Module):
    """A head belongs to one adapter. If depth has another, as a user's own may, the encoder runs twice."""

    def __init__(
        self, network: SurgicalDino | None, head: InstrumentHead | None, heads_own: SurgicalDino | None
    ) -> None:
        super().__init__()
        self.network, self.head, self.heads_own = network, head, heads_own
        edges = network.edges if network and not heads_own else None
        self._depth_finds_the_mask = bool(edges and head and _are_equal(edges.instruments, head))
        for each in filter(None, (network, heads_own)):
            each.encoder.merge_lora()

    def forward(self, view: View, masks: Masks, depth: bool, instruments: bool) -> Seen:
        seen, taps = Seen(), None
        if depth:
            assert self.network
            small, taps = _encoded(self.network, view)
            found, logits = self.network.decode(taps, small)
            seen = Seen(found, view_shares(small, masks.field))
            if instruments and self._depth_finds_the_mask:
                return seen._replace(instruments=logits)
        if instruments:
            network = self.heads_own or self.network
            assert network and self.head
            if taps is None or self.heads_own:
                small, taps = _encoded(network, view)
            seen = seen._replace(instruments=self.head(taps, small))
        return seen


def _are_equal(a: nn.Module, b: nn.Module) -> bool:
    """To the precision of a head's file."""
    return all(torch.equal(x.half(), y.half()) for x, y in zip(a.parameters(), b.parameters(), strict=True))


def _encoded(network: SurgicalDino, view: View) -> tuple[Tensor, list[Tensor]]:
    small = view.colour((network.input_px, network.input_px))
    return small, network.encode(small)


def steady_depth(depth: Tensor, view: View, before: SteadyDepth | None, flow: Tensor | None) -> SteadyDepth:
    """Small changes are averaged over the frames, and large ones pass at once.

    So the result is never more than 1.5% from the frame's own depth, and nothing trails an instrument.
    """
    glance = view.colour(_GLANCE)
    if before is None:
        return SteadyDepth(depth, glance)
    follows = (2 - (glance - before.glance).abs().mean() * (2 / _CUT)).clamp(0, 1)
    change = (before.depth if flow is None else carried(before.depth, flow)) / depth - 1
    kept = (change.square() / -(_FLICKER**2)).clamp(min=-20).exp() * (follows * _DEPTH_MEMORY)
    return SteadyDepth(depth.addcmul(depth, kept * change), glance)


def full_size_depth(depth: Tensor, masks: Masks, shape: Size) -> Tensor:
    """(H, W), with NaN outside the field."""
    if depth.shape[2] < _MASKED_PX:  # At an odd multiple of its size, the enlargement stays exact.
        depth = enlarge(depth, (3 * depth.shape[2], 3 * depth.shape[3]))
    field = enlarge_nearest(masks.field, depth.shape[2:])
    return enlarge(torch.where(field > 0, depth, torch.nan), shape)[0, 0]


def carried(planes: Tensor, flow: Tensor) -> Tensor:
    """The frame before's, moved on by the flow from it, which is in shares of the image's sides."""
    height, width = planes.shape[2:]
    x, y = enlarge(flow, (height, width)).split(1, dim=1)
    # The flow that starts at a pixel stands in for the one that ends there.
    return look_up(planes, torch.cat([-x * width, -y * height], dim=1))


def steadied(logits: Tensor, before: Tensor | None) -> Tensor:
    return logits if before is None else logits + _STEADYING * before.clamp(-1, 1)
