"""One pass over a frame, for every output that is wanted."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from surgical_perception.camera import limits
from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.networks.surgical_dino import check_input_px
from surgical_perception.perception import models
from surgical_perception.perception.anchors.follower import AnchorFollower
from surgical_perception.perception.checks.rig_check import RigChecker
from surgical_perception.perception.checks.verdict import Check
from surgical_perception.perception.checks.view_check import ViewChecker
from surgical_perception.perception.frame_check import check_frame
from surgical_perception.perception.mask_schedule import MaskSchedule
from surgical_perception.perception.optics import ignored_on, maps_on
from surgical_perception.perception.pose.odometry import Odometry
from surgical_perception.perception.result import Result, fields_of, withhold
from surgical_perception.perception.stages.frame_pass import FramePass, Inputs, Plan
from surgical_perception.perception.stages.keyframe_flow import KeyframeFlow
from surgical_perception.perception.stages.stereo import StereoStage
from surgical_perception.perception.stages.tracks import TrackStage
from surgical_perception.perception.track_table import TrackTable
from surgical_perception.runtime.device import choose_device
from surgical_perception.runtime.runner import Runner

_ON_THE_HOST = {"anchors", "pose"}
_STEREO_MAPS = frozenset({"depth", "disparity", "confidence"})


class Pipeline:
    """`pipeline(left, right)` with a rig, else `pipeline(image)`. Successive calls count as a video.

    docs/python.md has the options. One thread at a time may call it.
    """

    _load_mono = staticmethod(models.mono_stage)

    def __init__(
        self,
        calibration: Calibration | StereoCalibration | None = None,
        outputs: Collection[str] = ("depth", "tracks"),
        device: str | torch.device = "auto",
        *,
        weights: str | Path | None = None,
        matcher_weights: str | Path | None = None,
        instrument_weights: str | Path | None = None,
        backbone: str | Path | None = None,
        compile: bool = False,
        working_px: int | None = None,
        tracking_px: int | None = None,
        mono_px: int | None = None,
        max_tracks: int = limits.TRACKS,
        track_instruments: bool = False,
        ignore: np.ndarray | None = None,
        min_confidence: float = limits.CONFIDENCE,
        max_vertical_error: float = limits.VERTICAL_ERROR,
        max_scale_doubt: float = limits.SCALE_DOUBT,
    ) -> None:
        self.outputs = (outputs,) if isinstance(outputs, str) else tuple(outputs)
        self._fields = fields_of(self.outputs)
        self.device = choose_device(device)
        self.rig_checker, self.view_checker = RigChecker(max_vertical_error, max_scale_doubt), ViewChecker()
        self._table = TrackTable(max_tracks)
        working_px = models.usual_working_px(self.device) if working_px is None else working_px
        self.working_px = models.check_working_px(working_px)
        self.tracking_px = models.check_working_px(working_px if tracking_px is None else tracking_px)
        self._use(calibration)

        self.min_confidence, self.ignore = min_confidence, ignore

        has_tracks = bool({"tracks", "anchors", "pose"} & self._fields)
        self._avoids_instruments = has_tracks and not track_instruments
        needs = models.Needs(
            depth=bool(self._rig or {"depth", "mono_depth"} & self._fields),
            instruments=self._avoids_instruments or bool({"instruments", "anchors", "pose"} & self._fields),
            can_go_without=bool(self._rig) or has_tracks,
            device=self.device,
            input_px=None if mono_px is None else check_input_px(mono_px),
        )
        mono, self.mono_info, self.missing = self._load_mono(needs, weights, instrument_weights, backbone)
        self._finds_instruments = mono.head is not None
        matcher = models.matcher_network(matcher_weights)
        stereo, tracks = StereoStage(matcher, self.working_px), TrackStage(matcher, self.tracking_px)
        # A copy, as a CPU packs each layer for one size.
        self._anchors = AnchorFollower(Runner(KeyframeFlow(deepcopy(matcher)), self.device))
        self.runner = Runner(FramePass(stereo, tracks, mono, track_instruments), self.device, compile=compile)
        self._prepared: set[tuple[Plan, tuple[int, ...]]] = set()
        self.reset()

    @property
    def calibration(self) -> Calibration | StereoCalibration | None:
        """Setting another one starts afresh."""
        return self._calibration

    @calibration.setter
    def calibration(self, calibration: Calibration | StereoCalibration | None) -> None:
        if calibration != self._calibration:
            self._use(calibration)
            self.reset()

    @property
    def ignore(self) -> np.ndarray | None:
        """A mask of the raw left image's size. Where it is not zero, there is no depth and no track."""
        return self._ignore

    @ignore.setter
    def ignore(self, mask: np.ndarray | None) -> None:
        self._ignored = None if mask is None else ignored_on(self.device, mask)
        self._ignore = mask

    @property
    def is_metric(self) -> bool:
        """Whether depth is in metres: with a rig, or by weights that were taught for this camera."""
        camera = self.mono_info and self.mono_info.metric_camera
        return bool(self._rig or (camera and self._left and camera.matches(self._left)))

    def reset(self) -> None:
        """The next frame does not follow the last, and is the pose's origin. Anchors stay."""
        self.reset_origin()
        self._end_tracks()

    def reset_origin(self) -> None:
        """The next view that can give a pose is its origin."""
        self._odometry = Odometry(self._rig, self._anchors.matcher) if self._rig else None

    def _end_tracks(self) -> None:
        self._shape: tuple[int, ...] = ()
        self._table.clear()
        self._mask_schedule = MaskSchedule(every_frame=self.device.type == "cuda")
        self.runner.reset()
        self.rig_checker.reset()

    @property
    def anchor_count(self) -> int:
        return len(self._anchors)

    def add_anchors(self, points: Any, *, outline: bool = False, frames_ago: int = 0) -> np.ndarray:
        """Pins Nx2 pixels of a recent result's image, and returns their ids. One bad point refuses all."""
        if "anchors" not in self._fields:
            raise UserError('this pipeline follows no anchors; add "anchors" to its outputs')
        return self._anchors.add(points, outline, frames_ago)

    def remove_anchors(self, ids: Any = None) -> None:
        """Without ids, all."""
        self._anchors.remove(ids)

    def close(self) -> None:
        """Stops compiling, and frees the device."""
        self.runner.close()
        self._anchors.matcher.close()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __call__(self, left: np.ndarray, right: np.ndarray | None = None) -> Result:
        return self.run(left, right, self._fields)

    def run(self, left: np.ndarray, right: np.ndarray | None, fields: Collection[str]) -> Result:
        """Computes only these fields of the result. Without "image", that is the input, rectified or not."""
        fields = self._with_needs(fields)
        plan = self._begin(left, right, fields)
        if plan.instruments == "find" and self._mask_schedule.may_carry(left, plan):
            plan = replace(plan, instruments="carry")
        try:
            return self._run(plan, left, right, fields)
        except BaseException:  # The next frame must not follow a half-done one.
            self._end_tracks()
            raise

    def prepare(self, left: np.ndarray, right: np.ndarray | None, fields: Collection[str]) -> None:
        """On a GPU, does now what would stall later frames of this size and these fields."""
        plan = self._begin(left, right, self._with_needs(fields))
        if (plan, left.shape) not in self._prepared:
            self._prepared.add((plan, left.shape))
            self.runner.prepare(plan, self._inputs(plan, left, right))

    def _with_needs(self, fields: Collection[str]) -> Collection[str]:
        needs = set(fields)
        if _ON_THE_HOST & needs:
            needs |= {"image", "tracks", "uncovered"}
        if "anchors" in needs or ("pose" in needs and not self._avoids_instruments):
            needs.add("instruments")
        if "anchors" in needs and self._rig:
            needs.add("depth")
        return needs

    def _begin(self, left: np.ndarray, right: np.ndarray | None, fields: Collection[str]) -> Plan:
        rig = self._rig
        check_frame(self._calibration, left, right, self._ignore)
        if "pose" in fields and not rig:
            raise UserError(
                "the pose needs a stereo rig; give StereoCalibration.load(...) as the calibration"
            )
        if not 0 <= self.min_confidence < 1:
            raise UserError(f"min_confidence must be from 0 to below 1, not {self.min_confidence}")
        if left.shape != self._shape:
            self._end_tracks()
            self._shape = left.shape
        has_tracks = "tracks" in fields
        finds = self._finds_instruments and (
            "instruments" in fields or (has_tracks and self._avoids_instruments)
        )
        maps = (_STEREO_MAPS if rig else frozenset()) | ({"instruments"} if finds else set())
        mono = bool(self.mono_info) and ("mono_depth" in fields or ("depth" in fields and not rig))
        return Plan(
            stereo=bool(rig),
            mono=mono,
            steady=mono,
            tracks=has_tracks,
            instruments="find" if finds else "off",
            # On a GPU they cost nothing, and each other plan would have to be compiled.
            maps=maps if self.device.type == "cuda" else maps.intersection(fields),
        )

    def _run(self, plan: Plan, left: np.ndarray, right: np.ndarray | None, fields: Collection[str]) -> Result:
        rig = self._rig
        wanted = {*fields, "probe", "view_shares", *(["mono_depth"] if plan.mono else [])} - _ON_THE_HOST
        found = self.runner(plan, self._inputs(plan, left, right), wanted)
        if rig and right is not None:
            check = self.rig_checker(rig, (left, right), found["probe"], lambda: self._relief(left, found))
        else:
            check = self.view_checker(left, found["view_shares"]) if plan.mono else Check()
            if "depth" in fields and plan.mono:
                found["depth"] = found["mono_depth"]
        withhold(found, check)
        image = found.get("image", left)
        values: dict[str, Any] = {
            name: found.get(name) for name in (*_STEREO_MAPS, "mono_depth", "instruments") if name in fields
        }
        if "tracks" in found:
            may_start = plan.instruments != "carry"
            values["tracks"] = self._table.update(found["tracks"], left.shape, image, rig, check, may_start)
        if "anchors" in fields:
            values["anchors"] = self._anchors.update(
                values["tracks"], found["uncovered"], self._surface(found, check)
            )
        if self._odometry and "pose" in fields:
            values |= self._odometry.update(values["tracks"], found["uncovered"])._asdict()
        return Result(image, check, self.is_metric, **values)

    def _surface(self, found: dict[str, np.ndarray], check: Check) -> tuple[Calibration, np.ndarray] | None:
        """The camera and the tissue's depth, if there are metres."""
        if not (self._rig and check.allows_metres):
            return None
        return self._rig.left, np.where(found.get("instruments", False), np.float32("nan"), found["depth"])

    def _inputs(self, plan: Plan, left: Any, right: Any) -> Inputs:
        """With arrays in place of tensors, which the runner uploads."""
        geometry: Any = None
        if plan.stereo and (rig := self._rig):
            numbers = rig.focal_px * rig.baseline_m, rig.disparity_at_infinity_px, self.min_confidence
            geometry = np.array(numbers, np.float32)
        slots: Any = self._table.slots if plan.tracks else None
        return Inputs(left, right, self._maps[0], self._maps[1], self._ignored, geometry, slots)

    def _relief(self, left: np.ndarray, found: dict[str, np.ndarray]) -> np.ndarray | None:
        """The monocular depth, for the check of the eyes' order."""
        if "mono_depth" in found or not self.mono_info:
            return found.get("mono_depth")
        plan = Plan(mono=True)
        return self.runner(plan, self._inputs(plan, left, None), ["mono_depth"])["mono_depth"]

    def _use(self, calibration: Calibration | StereoCalibration | None) -> None:
        if not isinstance(calibration, Calibration | StereoCalibration | None):
            kind = type(calibration).__name__
            raise UserError(f"a calibration cannot be a {kind}; give StereoCalibration.load(PATH)")
        self._calibration, self._maps = calibration, maps_on(self.device, calibration)
        self._rig = calibration if isinstance(calibration, StereoCalibration) else None
        self._left = calibration.left if isinstance(calibration, StereoCalibration) else calibration
