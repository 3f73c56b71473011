"""Matches and tracks on real video, which has no truth: scored by how well they agree with themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from surgical_perception.errors import UserError
from surgical_perception.evaluation.match_peers import Match
from surgical_perception.perception.matches import Matches
from surgical_perception.sources import open_source

GAPS = (1, 4, 16)
STRETCH_FRAMES = 2 * max(GAPS) + 1
_STRETCH_EVERY = 200
_NEIGHBOUR_PX = 4


@dataclass(frozen=True)
class GapScore:
    matches: float
    photometric: float  # Mean grey difference of 7x7 patches, each less its own mean.
    cycle_px: float  # Median: a to b to c, against a to c.


def stretches_of(clip: Path, count: int) -> Iterator[list[np.ndarray]]:
    """Fewer than `count` if the clip ends first."""
    video = (frame.image for frame in open_source(clip))
    for index in range(count):
        skip = _STRETCH_EVERY - STRETCH_FRAMES if index else 0
        frames = list(islice(video, skip, skip + STRETCH_FRAMES))
        if len(frames) == STRETCH_FRAMES:
            yield frames
        elif index == 0:
            raise UserError(f"{clip} has {len(frames)} frames; give a clip of {STRETCH_FRAMES} or more")


def score_gap(match: Match, frames: Sequence[np.ndarray], gap: int) -> GapScore:
    a, b, c = frames[0], frames[gap], frames[2 * gap]
    first = match(a, b)
    differences = np.abs(_patches(a, first.points_a) - _patches(b, first.points_b))
    misses = np.linalg.norm(_carry(match(b, c), first.points_b) - _carry(match(a, c), first.points_a), axis=1)
    return GapScore(len(first.scores), differences.mean() if differences.size else np.nan, _median(misses))


def _median(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if known.size else np.nan


def _patches(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    patches = np.array([cv2.getRectSubPix(grey, (7, 7), point) for point in points.tolist()]).reshape(-1, 49)
    return patches - patches.mean(axis=1, keepdims=True)


def _carry(matches: Matches, points: np.ndarray) -> np.ndarray:
    """Each point moved as the nearest match moves, or NaN if none is near."""
    if not len(matches.scores):
        return np.full_like(points, np.nan)
    distances = np.linalg.norm(points[:, None] - matches.points_a, axis=2)
    carried = points + (matches.points_b - matches.points_a)[distances.argmin(axis=1)]
    return np.where(distances.min(axis=1, keepdims=True) < _NEIGHBOUR_PX, carried, np.nan)
