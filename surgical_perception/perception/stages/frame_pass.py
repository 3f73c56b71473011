"""All of a frame's work on the device, as one module."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from surgical_perception.camera.working_size import working_size
from surgical_perception.perception.instrument_mask import full_size_mask
from surgical_perception.perception.stages import stereo
from surgical_perception.perception.stages.masks import MASK_PX, Masks
from surgical_perception.perception.stages.mono import (
    MonoStage,
    SteadyDepth,
    carried,
    full_size_depth,
    steadied,
    steady_depth,
)
from surgical_perception.perception.stages.tracks import TrackStage, TrackState
from surgical_perception.perception.stages.view import View
from surgical_perception.perception.stages.warm_start import Warmth


@dataclass(frozen=True)
class Plan:
    """Which stages run."""

    stereo: bool = False
    mono: bool = False
    steady: bool = False  # whether mono depth is one of a video's
    tracks: bool = False
    instruments: Literal["off", "find", "carry"] = "off"  # "carry" moves them by the tracks' flow
    maps: frozenset[str] = frozenset()  # which of depth, disparity, confidence and instruments are enlarged


class Inputs(NamedTuple):
    left: Tensor
    right: Tensor | None
    left_map: Tensor | None
    right_map: Tensor | None
    ignored: Tensor | None  # (1, 1, h, w) over the raw left image
    geometry: Tensor | None  # the numbers of a stereo.Geometry
    slots: Tensor | None


class Outputs(NamedTuple):
    image: Tensor | None = None  # None if it is the input itself
    depth: Tensor | None = None
    disparity: Tensor | None = None
    confidence: Tensor | None = None
    probe: Tensor | None = None
    mono_depth: Tensor | None = None
    view_shares: Tensor | None = None
    instruments: Tensor | None = None
    tracks: Tensor | None = None  # (N, 5): x, y, the score, and x and y in the right eye
    uncovered: Tensor | None = None  # (h, w), small: 1 on tissue, -1 on instruments, 0 on the border


class State(NamedTuple):
    warmth: Warmth | None = None  # the stereo match's
    tracks: TrackState | None = None
    instruments: Tensor | None = None  # logits
    depth: SteadyDepth | None = None


class FramePass(nn.Module):
    def __init__(
        self, stereo: stereo.StereoStage, tracks: TrackStage, mono: MonoStage, track_instruments: bool
    ) -> None:
        super().__init__()
        self.stereo, self.tracks, self.mono = stereo, tracks, mono
        self.track_instruments = track_instruments

    def forward(self, plan: Plan, inputs: Inputs, state: State | None) -> tuple[Outputs, State]:
        state, left = state or State(), View(inputs.left, inputs.left_map)
        masks = Masks(left, working_size(left.shape, MASK_PX), plan.stereo, inputs.ignored)
        seen = self.mono(left, masks, plan.mono, plan.instruments == "find")
        outputs = Outputs(image=None if inputs.left_map is None else left.image, view_shares=seen.shares)

        found = encoded = None
        if plan.stereo:
            assert inputs.right is not None and inputs.geometry is not None
            right = View(inputs.right, inputs.right_map, in_colour=False)
            geometry = stereo.Geometry(*inputs.geometry.split(1))
            found, encoded, warmth = self.stereo(left, right, masks, geometry, state.warmth)
            state = state._replace(warmth=warmth)
            maps = stereo.full_size_maps(found, geometry, left.shape, plan.maps)
            outputs = outputs._replace(probe=found.probe, **maps)

        motion = self.tracks.motion(left, state.tracks, encoded) if plan.tracks else None
        if (depth := seen.depth) is not None:
            if plan.steady:
                steady = steady_depth(depth, left, state.depth, motion.flow if motion else None)
                depth, state = steady.depth, state._replace(depth=steady)
            outputs = outputs._replace(mono_depth=full_size_depth(depth, masks, left.shape))
        logits = state.instruments
        if logits is not None and motion and motion.flow is not None:
            logits = carried(logits, motion.flow)
        if seen.instruments is not None:
            logits = steadied(seen.instruments, logits)
        state = state._replace(instruments=logits)
        if logits is not None and "instruments" in plan.maps:
            outputs = outputs._replace(instruments=full_size_mask(masks.in_the_field(logits), left.shape))
        if motion:
            avoided = None if self.track_instruments or plan.instruments == "off" else logits
            tissue = masks.tissue(avoided)
            (points, scores), tracks = self.tracks(left, motion, tissue, inputs.slots, state.tracks)
            state = state._replace(tracks=tracks)
            there = stereo.in_right_eye(found, geometry, points, left.shape) if found else points * torch.nan
            rows = torch.cat([points, scores[:, None], there], dim=1)
            outputs = outputs._replace(tracks=rows, uncovered=masks.uncovered(logits)[0, 0])
        return outputs, state
