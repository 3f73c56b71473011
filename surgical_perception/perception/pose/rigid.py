"""Rigid motion, and how it shows in the images. A step is a shift in metres and then a rotation vector."""

from typing import NamedTuple

import cv2
import numpy as np

from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.perception.homographies import scaling

MIN_POINTS = 30
AGREES_PX = 3.0
NOISE_PX = 0.2
PARALLAX_WEIGHT = 0.5  # Stereo is coarser than tracking, and neighbours share its errors.
_TRIALS, _JUDGES = 32, 64
_DRAWS = np.random.default_rng(0).random((_TRIALS, 4))  # The same each time, so that a run can be repeated.


class Optics(NamedTuple):
    """The rectified rig, at the size that tracks are refined at."""

    K: np.ndarray
    focal_px: float
    baseline_m: float

    @classmethod
    def of(cls, rig: StereoCalibration, size: tuple[int, int]) -> "Optics":
        K = scaling((rig.height, rig.width), size[::-1]) @ rig.left.P[:, :3]
        return cls(K, float(K[0, 0]), rig.baseline_m)

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """(N, 2), of points (3, N) in the camera's frame."""
        return np.ascontiguousarray((self.K[:2] @ points / np.maximum(points[2], 1e-3)).T, np.float32)

    def seen_at(self, pixels: np.ndarray) -> np.ndarray:
        """x/z and y/z, and NaN for 1/z."""
        return np.vstack([((pixels - self.K[:2, 2]) / self.K.diagonal()[:2]).T, np.full(len(pixels), np.nan)])


def as_motion(step: np.ndarray) -> np.ndarray:
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = cv2.Rodrigues(step[3:].astype(float))[0], step[:3]
    return motion


def as_step(motion: np.ndarray) -> np.ndarray:
    return np.concatenate([motion[:3, 3], cv2.Rodrigues(motion[:3, :3])[0][:, 0]])


def moved(motion: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points are columns."""
    return motion[:3, :3] @ points + motion[:3, 3:]


def carried(motion: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """A step's covariance, in the frame that `motion` leads to."""
    turn, (x, y, z) = motion[:3, :3], motion[:3, 3]
    adjoint = np.zeros((6, 6))
    adjoint[:3, :3] = adjoint[3:, 3:] = turn
    adjoint[:3, 3:] = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) @ turn
    return adjoint @ covariance @ adjoint.T


def spread(covariance: np.ndarray) -> float:
    """Of a step's shift, in metres."""
    return float(np.sqrt(np.trace(covariance[:3, :3])))


def linearised(optics: Optics, points: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In pixels: how each coordinate changes with a step of the points (6, 3, N), and its error (3, N).

    `points` are metres in the camera's frame, and `seen` are x/z, y/z and 1/z, which may be NaN.
    """
    near = 1 / np.maximum(points[2], 1e-3)
    x, y, zero = points[0] * near, points[1] * near, np.zeros_like(near)
    baseline = np.isfinite(seen[2]) * (PARALLAX_WEIGHT * optics.baseline_m)
    parallax = baseline * near
    slopes = [
        [near, zero, zero],
        [zero, near, zero],
        [-x * near, -y * near, -parallax * near],
        [-x * y, -1 - y * y, -parallax * y],
        [1 + x * x, x * y, parallax * x],
        [-y, x, zero],
    ]
    errors = [seen[0] - x, seen[1] - y, np.where(baseline > 0, baseline * seen[2] - parallax, 0)]
    return np.array(slopes) * optics.focal_px, np.array(errors) * optics.focal_px


def upper_tenth(values: np.ndarray) -> float:
    """np.percentile takes ten times as long."""
    return float(np.sort(values)[-len(values) // 10])


def weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    order = values.argsort()
    ladder = weights[order].cumsum()
    return float(values[order[ladder.searchsorted(share * ladder[-1])]])


def votes_for(trust: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Far things count for more, since an instrument that the mask has missed is in front of the tissue."""
    return trust * np.minimum(depths / upper_tenth(depths), 1) ** 4


def consensus(
    optics: Optics, world: np.ndarray, seen: np.ndarray, votes: np.ndarray, guess: np.ndarray
) -> np.ndarray:
    """The motion from `world` to the camera that has the most votes, by RANSAC around a guess."""
    ladder = np.cumsum(votes)
    judges = np.searchsorted(ladder, (np.arange(_JUDGES) + 0.5) * (ladder[-1] / _JUDGES))
    world, seen, drawn = world[:, judges], seen[:, judges], (_DRAWS * _JUDGES).astype(int)
    for _ in range(3):
        slopes, errors = linearised(optics, moved(guess, world), seen)
        rows = slopes[:, :, drawn].transpose(2, 0, 1, 3).reshape(_TRIALS, 6, -1)
        wanted = errors[:, drawn].transpose(1, 0, 2).reshape(_TRIALS, -1, 1)
        steps = np.linalg.solve(rows @ rows.transpose(0, 2, 1) + np.eye(6), rows @ wanted)[..., 0]
        steps[0] = 0
        squares = np.square(errors - (steps @ slopes.reshape(6, -1)).reshape(_TRIALS, 3, -1)).sum(1)
        step = steps[np.log(squares.clip(NOISE_PX**2, 4 * AGREES_PX**2)).sum(1).argmin()]
        guess = as_motion(step) @ guess
        if np.abs(step @ slopes[:, :2].reshape(6, -1)).max() < 0.05 * optics.focal_px:
            break  # The linear model holds for so small a step.
    return guess
