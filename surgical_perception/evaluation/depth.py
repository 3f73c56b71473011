"""Scores monocular depth on frames with a reference, beside a flat plane."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from surgical_perception.errors import UserError
from surgical_perception.evaluation.depth_metrics import DepthMetrics, depth_metrics, mean_over_frames
from surgical_perception.pictures import colorize_depth, depth_limits, side_by_side
from surgical_perception.sources import Frame


@dataclass(frozen=True)
class DepthScore:
    frames: int
    model: DepthMetrics
    flat_plane: DepthMetrics
    picture: np.ndarray  # The first frame: image, estimate, reference.


def score_depth(estimate: Callable[[np.ndarray], np.ndarray], frames: Iterable[Frame]) -> DepthScore:
    model, flat, picture = [], [], None
    for frame in frames:
        truth = frame.depth_m
        if truth is None or not np.isfinite(truth).any():
            continue
        depth = estimate(frame.image)
        model.append(depth_metrics(depth, truth))
        flat.append(depth_metrics(np.ones_like(truth), truth))
        if picture is None:
            both = np.isfinite(truth + depth)
            scaled = depth * np.median(truth[both]) / np.median(depth[both])
            limits = depth_limits(scaled)
            row = side_by_side(frame.image, colorize_depth(scaled, limits), colorize_depth(truth, limits))
            picture = cv2.resize(row, (960, 256), interpolation=cv2.INTER_AREA)
    if picture is None:
        raise UserError("no frame has a reference depth; check the calibration and the images")
    return DepthScore(len(model), mean_over_frames(model), mean_over_frames(flat), picture)
