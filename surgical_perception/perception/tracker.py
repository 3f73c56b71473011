"""Features that keep their ids from frame to frame, in one eye or with metric positions from two."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from surgical_perception.camera import limits
from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.disparity import depth_from_disparity
from surgical_perception.camera.image import check_image
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.perception.dense import inference_network
from surgical_perception.perception.mono_depth import LazyMonoDepth
from surgical_perception.perception.optics import maps_on
from surgical_perception.perception.rig_check import RigChecker
from surgical_perception.perception.spread import spread_evenly
from surgical_perception.perception.tracker_frame import KEPT, TrackerFrame
from surgical_perception.perception.verdict import Check
from surgical_perception.runtime.device import choose_device
from surgical_perception.runtime.runner import Runner

_REFILL_BELOW = 0.95  # Choosing new tracks takes as long for one as for many.


@dataclass(frozen=True, eq=False)
class Tracks:
    """A row for each track. Pixels are rectified ones if there is a calibration."""

    ids: np.ndarray  # uint32, never reused
    points: np.ndarray  # Nx2 float32
    points_prev: np.ndarray  # NaN for a new track
    ages: np.ndarray  # uint32: frames since the track began
    scores: np.ndarray  # 0..1: how sure the match is or, for a new track, how strong its corner
    points_right: np.ndarray  # NaN without a match in the right eye
    xyz: np.ndarray  # Nx3, metres in the rectified left camera's frame; NaN without one
    image: np.ndarray  # Rectified if need be, else the input array itself.
    check: Check | None


class Tracker:
    """`tracker(image)`, or `tracker(left, right)` with a rig. A new size or calibration starts afresh."""

    def __init__(
        self,
        calibration: Calibration | StereoCalibration | None = None,
        *,
        weights: str | Path | None = None,
        backbone: str | Path | None = None,
        device: str | torch.device = "auto",
        compile: bool = False,
        max_tracks: int = limits.TRACKS,
        working_px: int = limits.TRACKING_PX,
        max_vertical_error: float = limits.VERTICAL_ERROR,
        max_scale_doubt: float = limits.SCALE_DOUBT,
    ) -> None:
        if not 1 <= max_tracks <= limits.MAX_TRACKS:
            raise UserError(f"max_tracks must be from 1 to {limits.MAX_TRACKS}, not {max_tracks}")
        self.device = choose_device(device)
        frame = TrackerFrame(inference_network(weights, working_px), working_px)
        self.runner = Runner(frame, self.device, kept=KEPT, compile=compile)
        self.checker = RigChecker(max_vertical_error, max_scale_doubt)
        self._mono = LazyMonoDepth(self.device, backbone)
        self._next_id = 0
        self._ids = np.zeros(max_tracks, np.uint32)
        self._size: tuple[int, ...] = ()
        self._calibration, self._maps = calibration, maps_on(self.device, calibration)
        self.reset()

    @property
    def calibration(self) -> Calibration | StereoCalibration | None:
        return self._calibration

    @calibration.setter
    def calibration(self, calibration: Calibration | StereoCalibration | None) -> None:
        if calibration != self._calibration:
            self._calibration, self._maps = calibration, maps_on(self.device, calibration)
            self.reset()

    def reset(self) -> None:
        """Ends every track. Ids go on counting."""
        self._slots = np.full((len(self._ids), 3), -1, np.float32)  # x, y and age
        self._before: list[Tensor] = []

    def __call__(self, image: np.ndarray, right: np.ndarray | None = None) -> Tracks:
        rig = self._check(image, right)
        if image.shape != self._size:
            self._size = image.shape
            self.reset()
        before, slots = self._before, self._slots
        self.reset()  # If this frame fails, the next must not be matched with a half-written one.
        (rows, *extras), self._before = self.runner(image, right, *self._maps, slots, *before)

        rows, candidates = rows[: len(slots)], rows[len(slots) :]
        followed = rows[:, 2] > 0
        ages = np.where(followed, slots[:, 2] + 1, -1)
        if np.count_nonzero(followed) < _REFILL_BELOW * len(slots):
            ages[self._refill(rows, followed, candidates.compress(candidates[:, 2] > 0, axis=0))] = 0
        alive = np.flatnonzero(ages >= 0)
        rows, ages = rows.take(alive, axis=0), ages[alive]
        self._slots[alive] = np.column_stack([rows[:, :2], ages])

        raw, image = image, image if self._maps[0] is None else extras[-1]
        check = None
        if rig and right is not None:
            check = self.checker(rig, (raw, right), extras[0], lambda: self._mono(image))
        points, points_right = rows[:, :2].copy(), rows[:, 3:].copy()
        xyz = np.full((len(points), 3), np.nan, np.float32)
        if rig and check and check.allows_metres:
            (fx, _, cx, _), (_, fy, cy, _), _ = rig.left.P
            xyz[:, 2] = depth_from_disparity(rig, points[:, 0] - points_right[:, 0])
            xyz[:, :2] = (points - (cx, cy)) / (fx, fy) * xyz[:, 2:]
        points_prev = slots.take(alive, axis=0)[:, :2].copy()
        points_prev[ages == 0] = np.nan
        ids, ages = self._ids[alive], ages.astype(np.uint32)
        return Tracks(ids, points, points_prev, ages, rows[:, 2].copy(), points_right, xyz, image, check)

    def _check(self, image: np.ndarray, right: np.ndarray | None) -> StereoCalibration | None:
        calibration = self._calibration
        if not isinstance(calibration, StereoCalibration):
            if right is not None:
                raise UserError("a right image needs a rig; use Tracker(StereoCalibration.load(...))")
            check_image(image, calibration)
            return None
        if right is None:
            raise UserError("this tracker has a stereo rig; call it with the left and the right image")
        check_image(image, calibration.left)
        check_image(right, calibration.right)
        return calibration

    def _refill(self, rows: np.ndarray, followed: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Starts tracks in free slots, where tracks are sparse, and returns those slots."""
        free, present = np.flatnonzero(~followed), rows.compress(followed, axis=0)[:, :2]
        chosen = spread_evenly(candidates[:, :2], candidates[:, 2], len(free), self._size, present)
        born = free[: len(chosen)]
        rows[born] = candidates[chosen]
        self._ids[born] = self._next_id + np.arange(len(born))
        self._next_id += len(born)
        return born
