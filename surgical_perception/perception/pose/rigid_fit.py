"""The camera's pose from landmarks, of which many may have moved."""

from typing import NamedTuple

import cv2
import numpy as np

AGREES_PX = 3.0
_NOISE_PX = 0.25
PARALLAX_WEIGHT = 0.5  # Stereo is coarser than tracking, and its errors are shared by neighbours.
_TRIALS, _SAMPLE, _JUDGES = 48, 4, 128
_ROUNDS, _REWEIGHTINGS = 2, 4
_STILLEST_SHARE, _SCALE = 0.3, 1.5
_CELLS = 4  # along each side. Neighbours move together, so a cell counts as one witness.


class Optics(NamedTuple):
    focal_px: float  # at the size that tracks are refined at
    baseline_m: float


class Fit(NamedTuple):
    to_camera: np.ndarray  # 4x4, from the origin's frame
    errors_px: np.ndarray  # (N,)
    shares: np.ndarray  # (N,): each landmark's say in it
    covariance: np.ndarray  # 6x6, of a shift and a turn in the camera's frame
    slack: np.ndarray  # Likewise, if the landmarks had only the tracks' noise.


def fit_rigid(
    optics: Optics,
    world: np.ndarray,
    seen: np.ndarray,
    trust: np.ndarray,
    votes: np.ndarray,
    guess: np.ndarray,
) -> Fit:
    """`world` (3, N) are metres, and `seen` (3, N) are x/z, y/z and 1/z, which may be NaN.

    The motion with the most `votes` is chosen, and then refined on the landmarks that fit it best.
    """
    slopes, errors = _linearised(optics, world, seen, guess)
    to_camera = twisted(_consensus(slopes, errors, votes)) @ guess
    for _ in range(_ROUNDS):
        slopes, errors = _linearised(optics, world, seen, to_camera)
        flat, left = slopes.reshape(6, -1), errors
        for _ in range(_REWEIGHTINGS):
            weights = _weights(left, trust)
            weighted = (slopes * weights).reshape(6, -1)
            inverse = np.linalg.inv(weighted @ flat.T + 1e-3 * np.eye(6))
            step = inverse @ (weighted @ errors.ravel())
            left = errors - (step @ flat).reshape(3, -1)
        to_camera = twisted(step) @ to_camera
    covariance = _left_out_spread(slopes, left, weights, cells_of(seen, _CELLS))
    slack = inverse @ (weighted @ weighted.T) @ inverse * _NOISE_PX**2
    return Fit(to_camera, np.sqrt(np.square(left).sum(0)), weights / weights.sum(), covariance + slack, slack)


def twisted(step: np.ndarray) -> np.ndarray:
    """4x4, from a shift and a rotation vector."""
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = cv2.Rodrigues(step[3:])[0], step[:3]
    return motion


def moved(motion: np.ndarray, points: np.ndarray) -> np.ndarray:
    return motion[:3, :3] @ points + motion[:3, 3:]


def cells_of(seen: np.ndarray, count: int) -> np.ndarray:
    """Each point's index in a square grid over all of them."""
    low, high = seen[:2].min(1, keepdims=True), seen[:2].max(1, keepdims=True)
    x, y = ((seen[:2] - low) * (count / (high - low + 1e-6))).astype(int)
    return y * count + x


def _linearised(
    optics: Optics, world: np.ndarray, seen: np.ndarray, to_camera: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """In pixels: how each coordinate changes with a step of the pose (6, 3, N), and its error (3, N)."""
    points = moved(to_camera, world)
    near = 1 / np.maximum(points[2], 1e-3)
    x, y, zero = points[0] * near, points[1] * near, np.zeros_like(near)
    parallax = np.isfinite(seen[2]) * (PARALLAX_WEIGHT * optics.baseline_m)
    p = parallax * near
    slopes = np.array(
        [
            [near, zero, zero],
            [zero, near, zero],
            [-x * near, -y * near, -p * near],
            [-x * y, -1 - y * y, -p * y],
            [1 + x * x, x * y, p * x],
            [-y, x, zero],
        ]
    )
    errors = np.array([seen[0] - x, seen[1] - y, np.where(p > 0, parallax * seen[2] - p, 0)])
    return slopes * optics.focal_px, errors * optics.focal_px


def _consensus(slopes: np.ndarray, errors: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """RANSAC on the linear model. Its first trial is that the camera has not moved."""
    ladder = np.cumsum(votes)
    drawn = np.searchsorted(ladder, _DRAWS * ladder[-1])
    rows = slopes[:, :, drawn].transpose(2, 0, 1, 3).reshape(_TRIALS, 6, -1)
    wanted = errors[:, drawn].transpose(1, 0, 2).reshape(_TRIALS, -1, 1)
    steps = np.linalg.solve(rows @ rows.transpose(0, 2, 1) + np.eye(6), rows @ wanted)[..., 0]
    steps[0] = 0
    judges = np.searchsorted(ladder, (np.arange(_JUDGES) + 0.5) * (ladder[-1] / _JUDGES))
    left = errors[:, judges] - (steps @ slopes[:, :, judges].reshape(6, -1)).reshape(_TRIALS, 3, -1)
    return steps[np.log(np.square(left).sum(1).clip(_NOISE_PX**2, 4 * AGREES_PX**2)).sum(1).argmin()]


_DRAWS = np.random.default_rng(0).random((_TRIALS, _SAMPLE))


def _weights(errors: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Geman and McClure's, at the scale of the landmarks that fit best."""
    squares = np.square(errors).sum(0)
    order = squares.argsort()
    ladder = trust[order].cumsum()
    scale = max(squares[order[ladder.searchsorted(_STILLEST_SHARE * ladder[-1])]], _NOISE_PX**2) * _SCALE**2
    return trust / (1 + squares / scale) ** 2


def _left_out_spread(
    slopes: np.ndarray, errors: np.ndarray, weights: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """The jackknife's covariance: how far the pose goes when each cell is left out."""
    rows = np.concatenate([slopes, errors[None]]).transpose(2, 0, 1)
    members = (cells == np.arange(_CELLS**2)[:, None]) * weights
    sums = (members @ (rows[:, :6] @ rows.transpose(0, 2, 1)).reshape(len(cells), -1)).reshape(-1, 6, 7)
    others = sums.sum(0) - sums
    steps = np.linalg.solve(others[..., :6] + 1e-3 * np.eye(6), others[..., 6:])[..., 0]
    return steps.T @ steps
