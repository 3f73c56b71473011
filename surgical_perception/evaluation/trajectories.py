"""Scores poses against true ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from evo.core.metrics import APE, PoseRelation
from evo.core.trajectory import PosePath3D

_MIN_PATH_M = 0.002  # A shorter one does not tell how to turn the estimate onto it.


@dataclass(frozen=True)
class PoseScore:
    posed: float  # the share of frames
    path_mm: float = math.nan  # the true length
    ate_mm: float = math.nan  # RMS, after the best turn and shift, or from the first pose if the camera stays
    worst_mm: float = math.nan  # from the first pose
    worst_degrees: float = math.nan


def score_poses(poses: Sequence[np.ndarray | None], truths: Sequence[np.ndarray | None]) -> PoseScore:
    """Camera to world, with a row for each frame."""
    posed = float(np.mean([pose is not None for pose in poses]))
    pairs = [pair for pair in zip(poses, truths, strict=True) if pair[0] is not None and pair[1] is not None]
    if len(pairs) < 2:
        return PoseScore(posed)
    estimate, truth = (PosePath3D(poses_se3=list(map(_proper, path))) for path in zip(*pairs, strict=True))

    def errors(relation: PoseRelation) -> np.ndarray:
        metric = APE(relation)
        metric.process_data((truth, estimate))
        return metric.error

    estimate.align_origin(truth)
    worst = 1000 * errors(PoseRelation.translation_part).max(), errors(PoseRelation.rotation_angle_deg).max()
    places = truth.positions_xyz
    if (
        len(pairs) > 2
        and truth.path_length > _MIN_PATH_M
        and np.linalg.matrix_rank(places - places[0], 1e-5) > 1
    ):
        estimate.align(truth)
    ate_mm = 1000 * np.sqrt(np.square(errors(PoseRelation.translation_part)).mean())
    return PoseScore(posed, 1000 * truth.path_length, ate_mm, *worst)


def _proper(pose: np.ndarray) -> np.ndarray:
    """evo refuses a rotation that single precision has rounded."""
    left, _, right = np.linalg.svd(pose[:3, :3])
    return np.block([[left @ right, pose[:3, 3:]], [np.eye(4)[3:]]])
