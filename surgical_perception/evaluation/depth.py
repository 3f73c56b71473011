"""Scores monocular depth on frames with a reference, beside a flat plane."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from surgical_perception.errors import UserError
from surgical_perception.evaluation.depth_metrics import (
    MAX_DEPTH_MM,
    DepthMetrics,
    depth_metrics,
    mean_over_frames,
    shape_error,
)
from surgical_perception.pictures import colorize_depth, colorize_error, depth_limits, side_by_side
from surgical_perception.sources import Frame

_HOTTEST_ERROR = 0.25


@dataclass(frozen=True)
class DepthScore:
    frames: int
    model: DepthMetrics  # After median scaling.
    unscaled: DepthMetrics
    flat_plane: DepthMetrics
    shape: float
    picture: np.ndarray  # The worst frame: image, estimate, reference and error.


def score_depth(
    estimate: Callable[[np.ndarray], np.ndarray], frames: Iterable[Frame], max_depth_mm: float = MAX_DEPTH_MM
) -> DepthScore:
    """Frames with no reference, or with no estimate where there is one, are passed over."""
    rows, shapes, worst = [], [], None
    for frame in frames:
        truth = frame.depth_m
        if truth is None:
            continue
        depth = estimate(frame.image)
        if not ((truth > 0) & (truth < max_depth_mm / 1000) & np.isfinite(depth)).any():
            continue
        variants = (depth, True), (depth, False), (np.ones_like(truth), True)
        rows.append([depth_metrics(values, truth, scaled, max_depth_mm) for values, scaled in variants])
        shapes.append(shape_error(depth, truth, max_depth_mm))
        if worst is None or rows[-1][0].abs_rel > worst[0]:
            worst = rows[-1][0].abs_rel, frame.image, depth, truth
    if worst is None:
        raise UserError(f"no frame has a reference depth below {max_depth_mm:g} mm; check the calibration")
    model, unscaled, flat_plane = map(mean_over_frames, zip(*rows, strict=True))
    return DepthScore(len(rows), model, unscaled, flat_plane, float(np.mean(shapes)), _picture(*worst[1:]))


def _picture(image: np.ndarray, depth: np.ndarray, truth: np.ndarray) -> np.ndarray:
    both = np.isfinite(depth) & (truth > 0)
    depth = depth * np.median(truth[both]) / np.median(depth[both])
    limits = depth_limits(np.where(both, depth, np.nan))
    error = colorize_error(np.abs(depth / np.where(both, truth, np.nan) - 1), _HOTTEST_ERROR)
    row = side_by_side(image, colorize_depth(depth, limits), colorize_depth(truth, limits), error)
    return cv2.resize(row, (1280, 256), interpolation=cv2.INTER_AREA)
