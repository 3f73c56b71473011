"""Whether tracks stay on their tissue, in a video with a known truth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from surgical_perception.evaluation.match_peers import MAX_MATCHES, corners, equalised, klt_step
from surgical_perception.evaluation.warped_video import WarpedVideo
from surgical_perception.perception.tracker import Tracker

OLD_FRAMES, OFF_PX = 30, 3

Follower = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # from a frame to ids and points


@dataclass(frozen=True)
class TrackScore:
    """Of the tracks over 30 frames old."""

    per_frame: float
    over_3px: float
    median_px: float


def score_tracks(follow: Follower, video: WarpedVideo) -> TrackScore:
    births: dict[int, tuple[int, np.ndarray]] = {}
    errors_px = []
    for index, image in enumerate(video):
        ids, points = follow(image)
        for name, place in zip(ids.tolist(), video.on_tissue(index, points), strict=True):
            born, origin = births.setdefault(name, (index, place))
            if index - born > OLD_FRAMES:
                errors_px.append(float(np.hypot(*(place - origin))) * video.zoom(index))
    if not errors_px:
        return TrackScore(0, np.nan, np.nan)
    per_frame = len(errors_px) / (video.frames - OLD_FRAMES - 1)
    return TrackScore(per_frame, float(np.mean(np.greater(errors_px, OFF_PX))), float(np.median(errors_px)))


def our_follower(tracker: Tracker) -> Follower:
    tracker.reset()

    def follow(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tracks = tracker(image)
        return tracks.ids, tracks.points

    return follow


def klt_follower() -> Follower:
    """Both ways, with new corners where there is no track."""
    before, ids, points, next_id = None, np.empty(0, int), np.empty((0, 2), np.float32), 0

    def follow(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nonlocal before, ids, points, next_id
        grey = equalised(image)
        if before is not None and len(points):
            points, miss = klt_step(before, grey, points)
            ids, points = ids[np.isfinite(miss)], points[np.isfinite(miss)]
        new = corners(grey)
        nearest_px = np.abs(new[:, None] - points).max(axis=2).min(axis=1, initial=np.inf)
        new = new[nearest_px > 8][: MAX_MATCHES - len(points)]
        ids, points = np.append(ids, next_id + np.arange(len(new))), np.vstack([points, new])
        before, next_id = grey, next_id + len(new)
        return ids, points

    return follow
