"""Matches a video's frame without the match over all pairs, while that holds."""

from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from surgical_perception.camera.field import erode
from surgical_perception.camera.resample import halve
from surgical_perception.networks.cmmcan import Cmmcan, Features, Start
from surgical_perception.networks.cmmcan.ofr import Level

_MOST_WARM_FRAMES = 15  # in a row
_ENCODE_EVERY = 5  # warm frames. The flow branch sees only the coarse shape, which changes slowly.
_LOST_CHANCE = 0.5  # A cell whose chance of being right has fallen by this much is lost.
_LOST_CELLS, _LOST_SHARE = 2, 0.03  # Doubt is a square of so many lost cells a side, or this share in all.


class Warmth(NamedTuple):
    start: Start  # that of the last frame
    flow: Tensor  # and what it found at 1/8
    chances: Tensor  # of each of those cells being right
    cold_chance: Tensor  # their mean in the last cold frame
    warm_frames: Tensor


def match_warmly(
    network: Cmmcan, a: Features, b: list[Tensor], rig: Tensor | None, before: Warmth | None
) -> tuple[Level, Warmth | None]:
    """The finest level. A GPU always starts cold, since a captured graph cannot branch."""
    if b[0].is_cuda or not network.ofr:
        return network.match(a, b, rig).levels[-1], None
    if before and before.warm_frames < _MOST_WARM_FRAMES:
        start = _start(network, before, is_stereo=rig is not None)
        levels = network.refine(a, b, start, rig)
        _, eighth = islice(levels, 2)
        chances = _chances(eighth)
        lost_a_part = rig is not None and erode(before.chances - chances, _LOST_CELLS).max() > _LOST_CHANCE
        if not lost_a_part and chances.mean() > before.cold_chance - _LOST_SHARE:
            warmth = Warmth(start, eighth.flow, chances, before.cold_chance, before.warm_frames + 1)
            return [eighth, *levels][-1], warmth
    _, start = network.match_coarsely(a, b)
    _, eighth, *finer = network.refine(a, b, start, rig)
    chances = _chances(eighth)
    return [eighth, *finer][-1], Warmth(start, eighth.flow, chances, chances.mean(), torch.zeros(()))


def _start(network: Cmmcan, before: Warmth, is_stereo: bool) -> Start:
    """Motion starts from rest: where there is no texture, the last flow would confirm its own errors."""
    flow = halve(before.flow)
    if not is_stereo:
        return before.start._replace(flow=torch.zeros_like(flow))
    if before.warm_frames % _ENCODE_EVERY:
        return before.start._replace(flow=flow)
    return Start(flow, before.start.logits, network.encode_flow(flow))


def _chances(level: Level) -> Tensor:
    return level.logits[:, 1:].sigmoid()
