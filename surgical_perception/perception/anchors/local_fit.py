"""Carries values from where they are known to the points between."""

from typing import NamedTuple

import cv2
import numpy as np

_MOST_KNOWN = 320
_NEAR_PX = 24  # Beyond this, a known point's weight falls with the fourth power of its distance.
_STIFFNESS_PX = 12  # Known points that spread less than this give no slope of their own.
_UNRELATED_PX = 100  # Over this gap, tissue bends about as much as the known points depart from one plane.


class Fitted(NamedTuple):
    values: np.ndarray  # (N, C)
    doubts: np.ndarray  # (N,): how far off each may be


def fit_locally(places: np.ndarray, values: np.ndarray, points: np.ndarray) -> Fitted:
    """From values (K, C) at places (K, 2) to points (N, 2), by a weighted plane around each."""
    step = 1 + len(places) // _MOST_KNOWN
    centre = places.mean(0)
    places, values, points = places[::step] - centre, values[::step], points - centre
    design = np.column_stack([places, np.ones(len(places))])
    overall = np.linalg.lstsq(design, values, rcond=None)[0]
    apart = (points[:, :1] - places[:, 0]) ** 2 + (points[:, 1:] - places[:, 1]) ** 2
    weights = 1 / (apart + _NEAR_PX**2) ** 2
    support = weights.sum(1)
    weights /= support[:, None]
    bends = values - design @ overall
    terms = design[:, :, None] * np.column_stack([design, bends])[:, None]
    sums = cv2.gemm(weights.astype(float), terms.reshape(len(places), -1), 1, None, 0)  # type: ignore[call-overload]
    sums = sums.reshape(len(points), 3, -1)
    local = np.linalg.solve(sums[..., :3] + np.diag([_STIFFNESS_PX**2] * 2 + [0]), sums[..., 3:])
    fitted = np.einsum("nk,nkc->nc", np.column_stack([points, np.ones(len(points))]), overall + local)
    gaps_px = support**-0.25
    return Fitted(fitted, weights @ np.linalg.norm(bends, axis=1) * gaps_px / _UNRELATED_PX)


def fit_affine(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The turn, zoom and shift (3, 3) that best takes one set of points to the other."""
    found, _ = cv2.estimateAffinePartial2D(before, after, method=cv2.LMEDS, maxIters=30)
    return np.eye(3) if found is None else np.vstack([found, [0, 0, 1]])
