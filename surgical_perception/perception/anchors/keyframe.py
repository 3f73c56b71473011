"""An earlier view that anchors were seen in, and finding it again."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from surgical_perception.camera.limits import MAX_ANCHORS
from surgical_perception.camera.working_size import working_size
from surgical_perception.perception.anchors.local_fit import fit_affine, fit_locally
from surgical_perception.perception.homographies import through, turning
from surgical_perception.perception.likeness import likeness, without_light
from surgical_perception.perception.sight import Sight
from surgical_perception.perception.stages.keyframe_flow import Views
from surgical_perception.runtime.runner import Runner

_MATCH_PX = 256
_SURE_LOGIT, _BEYOND_DOUBT_LOGIT = 2.0, 4.0
_MIN_LIKENESS = 0.45  # The network alone may see through a small cover, by the tissue around it.
_GRID_PX, _MIN_MATCHES = 24, 15
_MATCH_DOUBT_PX = 0.5
_MAX_ODD_PX = 7.0  # from where the tissue around it would be


class Found(NamedTuple):
    """A row for each slot that was asked for."""

    points: np.ndarray
    chances: np.ndarray  # 0 where it was not seen itself, but placed by the tissue around it
    doubts_px: np.ndarray  # of this match alone


@dataclass(eq=False)
class Keyframe:
    sight: Sight
    number: int  # of its frame

    def __post_init__(self) -> None:
        self.points = np.full((MAX_ANCHORS, 2), np.nan, np.float32)  # by slot
        self.doubts_px = np.zeros(MAX_ANCHORS)  # how far off they may be
        self.shows = np.zeros(MAX_ANCHORS, bool)  # The others were hidden, or came later.
        self.to_now = np.eye(3)  # roughly
        self.misses, self.tried_at = 0, -1

    def find(self, matcher: Runner, now: Sight, slots: np.ndarray) -> Found | None:
        """None if this view is not recognised."""
        size = now.grey.shape[1], now.grey.shape[0]
        guess = self._guess(np.array(size) / 2)
        turned = cv2.warpAffine(self.sight.grey, guess[:2], size)
        small = working_size(now.grey.shape, _MATCH_PX)[::-1]
        views = (_shrunk(grey, small)[..., None] for grey in (turned, now.grey))
        flow = matcher(None, Views(*views), ["flow"])["flow"]

        grid = np.mgrid[_GRID_PX // 2 : size[0] : _GRID_PX, _GRID_PX // 2 : size[1] : _GRID_PX]
        places = grid.reshape(2, -1).T.astype(np.float32)
        places = places[self.sight.is_clear(places)]
        origins = np.vstack([places, self.points[slots]])
        starts = through(guess, origins)
        cells = ((starts + 0.5) * flow.shape[1::-1] / size - 0.5).astype(np.float32)
        rows = cv2.remap(flow, cells[None], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]
        ends = (starts + rows[:, :2] * size / small).astype(np.float32)
        sure = (rows[:, 2] > _SURE_LOGIT) & now.is_clear(ends) & ((starts >= 0) & (starts < size)).all(1)
        matched = np.flatnonzero(sure[: len(places)])
        if len(matched) < _MIN_MATCHES:
            self.misses += 1
            return None
        self.misses, self.to_now = 0, fit_affine(origins[matched], ends[matched])

        points, doubts_px = fit_locally(origins[matched], ends[matched], self.points[slots])
        starts, ends, logits, sure = (x[len(places) :] for x in (starts, ends, rows[:, 2], sure))
        seen = sure & self.shows[slots] & (np.hypot(*(ends - points).T) < _MAX_ODD_PX)
        if seen.any():
            alike = likeness(without_light(turned), starts[seen], without_light(now.grey), ends[seen])
            seen[seen] = (alike > _MIN_LIKENESS) | (logits[seen] > _BEYOND_DOUBT_LOGIT)
            points[seen] = ends[seen]
        doubts_px = _MATCH_DOUBT_PX + np.where(seen, 0, doubts_px)
        return Found(points, seen / (1 + np.exp(-logits.clip(0))), doubts_px)

    def _guess(self, centre: np.ndarray) -> np.ndarray:
        """The network bears shifts, but little roll. Once lost, the scope may come back with any."""
        if self.misses < 2 or self.misses % 2 == 0:
            return self.to_now
        turn = self.misses // 2 % 12
        degrees = 0 if turn % 2 else (0, 45, -45, 90, -90, 180)[turn // 2]
        roll = np.degrees(np.arctan2(self.to_now[0, 1], self.to_now[0, 0])) * (turn % 4 == 1)
        return turning(tuple(centre), degrees + roll)


def _shrunk(grey: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    # INTER_AREA is fast only by whole factors.
    return cv2.resize(cv2.resize(grey, (2 * size[0], 2 * size[1])), size, interpolation=cv2.INTER_AREA)
