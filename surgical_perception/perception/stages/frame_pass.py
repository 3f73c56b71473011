"""All of a frame's work on the device, as one module."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from surgical_perception.camera.working_size import working_size
from surgical_perception.perception.stages import stereo
from surgical_perception.perception.stages.masks import MASK_PX, Masks
from surgical_perception.perception.stages.mono import MonoStage
from surgical_perception.perception.stages.tracks import Followed, TrackStage, TrackState
from surgical_perception.perception.stages.view import View


@dataclass(frozen=True)
class Plan:
    """Which stages run. "keep" is for a second pass over one frame, whose tracks are known."""

    stereo: bool = False
    mono: bool = False
    tracks: Literal["off", "follow", "keep"] = "off"
    maps: frozenset[str] = frozenset()  # which of depth, disparity and confidence stereo enlarges


class Inputs(NamedTuple):
    left: Tensor
    right: Tensor | None
    left_map: Tensor | None
    right_map: Tensor | None
    geometry: Tensor | None  # the numbers of a stereo.Geometry
    guess: Tensor | None
    slots: Tensor | None


class Outputs(NamedTuple):
    image: Tensor | None = None  # None if it is the input itself
    depth: Tensor | None = None
    disparity: Tensor | None = None
    confidence: Tensor | None = None
    probe: Tensor | None = None
    mono_depth: Tensor | None = None
    view_shares: Tensor | None = None
    tracks: Tensor | None = None  # (N, 5): x, y, the score, and x and y in the right eye


class State(NamedTuple):
    tracks: TrackState
    followed: Followed


class FramePass(nn.Module):
    def __init__(self, stereo: stereo.StereoStage, tracks: TrackStage, mono: MonoStage | None) -> None:
        super().__init__()
        self.stereo, self.tracks, self.mono = stereo, tracks, mono

    def forward(self, plan: Plan, inputs: Inputs, state: State | None) -> tuple[Outputs, State | None]:
        left = View(inputs.left, inputs.left_map)
        masks = Masks(left, working_size(left.shape, MASK_PX), is_matched=plan.stereo)
        outputs = Outputs(image=None if inputs.left_map is None else left.image)
        if plan.stereo:
            assert inputs.right is not None and inputs.geometry is not None
            right = View(inputs.right, inputs.right_map, in_colour=False)
            geometry = stereo.Geometry(*inputs.geometry.split([1, 1, 1, 3]))
            found = self.stereo(left, right, masks, geometry, inputs.guess)
            outputs = outputs._replace(probe=stereo.probe_of(found, geometry, left.shape))
            if plan.maps & {"depth", "disparity"}:
                parallax = stereo.full_size_parallax(found, left.shape)
            if "depth" in plan.maps:
                outputs = outputs._replace(depth=geometry.depth_times_parallax / parallax)
            if "disparity" in plan.maps:
                scale = left.shape[1] / found.parallax.shape[3]
                outputs = outputs._replace(
                    disparity=torch.add(geometry.at_infinity * scale, parallax, alpha=scale)
                )
            if "confidence" in plan.maps:
                outputs = outputs._replace(confidence=stereo.full_size_confidence(found, left.shape))
        if plan.tracks == "follow":
            followed, tracks = self.tracks(left, masks.tissue, inputs.slots, state.tracks if state else None)
            state = State(tracks, followed)
        if plan.tracks != "off":
            assert state
            points, scores = state.followed
            in_right = (
                stereo.in_right_eye(found, geometry, points, left.shape)
                if plan.stereo
                else points * torch.nan
            )
            outputs = outputs._replace(tracks=torch.cat([points, scores[:, None], in_right], dim=1))
        if plan.mono:
            assert self.mono
            depth, shares = self.mono(left, masks)
            outputs = outputs._replace(mono_depth=depth, view_shares=shares)
        return outputs, state
