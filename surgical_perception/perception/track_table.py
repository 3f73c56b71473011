"""The tracks' ids and ages, and which candidates become new ones."""

from dataclasses import dataclass

import numpy as np

from surgical_perception.camera import limits
from surgical_perception.camera.disparity import depth_from_disparity
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.perception.checks.verdict import Check
from surgical_perception.perception.spread import spread_evenly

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
    check: Check | None  # The rig's.


class TrackTable:
    def __init__(self, max_tracks: int) -> None:
        if not 1 <= max_tracks <= limits.MAX_TRACKS:
            raise UserError(f"max_tracks must be from 1 to {limits.MAX_TRACKS}, not {max_tracks}")
        self._next_id = 0
        self._ids = np.zeros(max_tracks, np.uint32)
        self.clear()

    def clear(self) -> None:
        """Ends every track. Ids go on counting."""
        self.slots = np.full((len(self._ids), 3), -1, np.float32)  # x, y and age

    def update(
        self,
        rows: np.ndarray,
        shape: tuple[int, ...],
        image: np.ndarray,
        rig: StereoCalibration | None,
        check: Check,
        may_start: bool,
    ) -> Tracks:
        """`rows` are the frame pass's: one for each slot, and then the candidates."""
        slots = self.slots
        rows, candidates = rows[: len(slots)], rows[len(slots) :]
        followed = rows[:, 2] > 0
        ages = np.where(followed, slots[:, 2] + 1, -1)
        if may_start and np.count_nonzero(followed) < _REFILL_BELOW * len(slots):
            ages[self._refill(rows, followed, candidates.compress(candidates[:, 2] > 0, axis=0), shape)] = 0
        alive = np.flatnonzero(ages >= 0)
        rows, ages = rows.take(alive, axis=0), ages[alive]
        self.clear()
        self.slots[alive] = np.column_stack([rows[:, :2], ages])

        points, points_right = rows[:, :2].copy(), rows[:, 3:].copy()
        xyz = np.full((len(points), 3), np.nan, np.float32)
        if rig and check.allows_metres:
            (fx, _, cx, _), (_, fy, cy, _), _ = rig.left.P.tolist()
            xyz[:, 2] = depth = depth_from_disparity(rig, points[:, 0] - points_right[:, 0])
            xyz[:, 0], xyz[:, 1] = (points[:, 0] - cx) / fx * depth, (points[:, 1] - cy) / fy * depth
        points_prev = slots.take(alive, axis=0)[:, :2].copy()
        points_prev[ages == 0] = np.nan
        ids, ages, scores = self._ids[alive], ages.astype(np.uint32), rows[:, 2].copy()
        return Tracks(
            ids, points, points_prev, ages, scores, points_right, xyz, image, check if rig else None
        )

    def _refill(
        self, rows: np.ndarray, followed: np.ndarray, candidates: np.ndarray, shape: tuple[int, ...]
    ) -> np.ndarray:
        """Starts tracks in free slots, where tracks are sparse, and returns those slots."""
        free, present = np.flatnonzero(~followed), rows.compress(followed, axis=0)[:, :2]
        chosen = spread_evenly(candidates[:, :2], candidates[:, 2], len(free), shape, present)
        born = free[: len(chosen)]
        rows[born] = candidates[chosen]
        self._ids[born] = self._next_id + np.arange(len(born))
        self._next_id += len(born)
        return born
