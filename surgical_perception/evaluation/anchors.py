"""Two tests of anchors: against a known warp, and there and back through real surgery."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from surgical_perception.errors import UserError
from surgical_perception.evaluation.match_peers import equalised, klt_step
from surgical_perception.evaluation.warped_video import WarpedVideo
from surgical_perception.perception.pipeline import Pipeline

# From the frames and the points in the first one, the points and which are visible in each later frame.
Follower = Callable[[Sequence[np.ndarray], np.ndarray], Iterator[tuple[np.ndarray, np.ndarray]]]

_WITHIN_PX, _MISPLACED_PX, _RETURNED_PX = (2, 4, 8, 16), 8, 4
_BLACKOUT = range(70, 80)


@dataclass(frozen=True)
class TruthScore:
    right: float  # the share of points in sight that are within 2, 4, 8 and 16 px, averaged
    misplaced: float  # of those called visible
    called_visible: float  # of those in sight


@dataclass(frozen=True)
class ReturnScore:
    returned: float


def score_against_truth(follow: Follower, video: WarpedVideo) -> TruthScore:
    frames = [image * np.uint8(index not in _BLACKOUT) for index, image in enumerate(video)]
    origins = anchor_grid(frames[0].shape)
    origins = origins[_at(video.cover(0), origins) == 0]
    rows = []
    for index, (points, visible) in enumerate(follow(frames, origins), start=1):
        truth = video.in_frame(index, origins)
        in_sight = (_at(video.cover(index), truth) == 0) & (index not in _BLACKOUT)
        rows.append(np.nan_to_num([np.hypot(*(points - truth).T), in_sight, visible], nan=np.inf))
    error_px, in_sight, visible = np.hstack(rows)
    return TruthScore(
        float(np.mean(error_px[in_sight > 0, None] < _WITHIN_PX)),
        float(np.mean(error_px[visible > 0] > _MISPLACED_PX)),
        float(np.mean(visible[in_sight > 0])),
    )


def score_return(follow: Follower, frames: Sequence[np.ndarray]) -> ReturnScore:
    """A fresh follower takes the result back. Points that were refused count as lost."""
    origins = anchor_grid(frames[0].shape)
    *_, (there, _visible) = follow(frames, origins)
    *_, (back, _visible) = follow(frames[::-1], there)
    return ReturnScore(float(np.mean(np.hypot(*(back - origins).T) < _RETURNED_PX)))


def our_follower(pipeline: Pipeline) -> Follower:
    def follow(frames: Sequence[np.ndarray], points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        pipeline.remove_anchors()
        pipeline.reset()
        pipeline(frames[0])
        taken = np.array([_is_taken(pipeline, point) for point in points])
        for image in frames[1:]:
            anchors = pipeline(image).anchors
            found, visible = np.full_like(points, np.nan), np.zeros(len(points), bool)
            found[taken], visible[taken] = anchors.points, anchors.visible
            yield found, visible

    return follow


def klt_follower(frames: Sequence[np.ndarray], points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    alive, before = np.ones(len(points), bool), equalised(frames[0])
    for image in frames[1:]:
        moved, miss = klt_step(before, before := equalised(image), points)
        alive = alive & np.isfinite(miss)
        points = np.where(alive[:, None], moved, points)
        yield points, alive


def dis_follower(frames: Sequence[np.ndarray], points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """From the first frame, and visible where the flow back agrees."""
    dis, first = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM), equalised(frames[0])
    for grey in map(equalised, frames[1:]):
        there = points + _at(dis.calc(first, grey, None), points)  # type: ignore[call-overload]
        yield there, np.hypot(*(there + _at(dis.calc(grey, first, None), there) - points).T) < 2  # type: ignore[call-overload]


def _is_taken(pipeline: Pipeline, point: np.ndarray) -> bool:
    try:
        return bool(pipeline.add_anchors(point))
    except UserError:
        return False


def anchor_grid(shape: tuple[int, ...]) -> np.ndarray:
    x, y = (np.linspace(0.2, 0.8, 8) * side for side in shape[1::-1])
    return np.dstack(np.meshgrid(x, y)).reshape(-1, 2).astype(np.float32)


def _at(plane: np.ndarray, points: np.ndarray) -> np.ndarray:
    """1 outside."""
    places = np.nan_to_num(points, nan=-9)[None]
    return cv2.remap(plane, places, None, cv2.INTER_LINEAR, borderValue=(1, 1))[0]
