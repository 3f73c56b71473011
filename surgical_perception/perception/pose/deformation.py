"""Fits the camera's motion and the tissue's own together.

A rigid fit alone takes most of a breath for the camera. Here the tissue may also move, as a sum of wide
Gaussian bumps. Each bump's freedom and their common direction are learned from how they have moved (sparse
Bayesian learning), so still tissue stiffens to a rigid body, and the covariance tells what stays ambiguous.
"""

from typing import NamedTuple

import numpy as np

from surgical_perception.perception.pose.rigid import (
    NOISE_PX,
    Optics,
    as_motion,
    linearised,
    moved,
    weighted_quantile,
)

_WIDTH = 0.3  # of a bump, over its distance from the lens
_SPACING, _REACH = 1.2, 1.5  # in widths
_MOST_BUMPS = 16
_LEAST_M = 3e-6  # A bump keeps this much freedom, so that it can wake.
_SIDEWAYS = 0.04  # the freedom across the common direction
_MOMENTUM = 0.8
_LEARNING, _TURNING = 0.1, 0.05
_OUTLIER_PX = (1.2, 0.55)  # for each round


class Fit(NamedTuple):
    to_camera: np.ndarray  # 4x4, from the origin's frame
    shifts: np.ndarray  # (3, N): how far the tissue has moved each point
    errors_px: np.ndarray  # (N,)
    typical_px: float  # their weighted median
    covariance: np.ndarray  # 6x6, of a step in the camera's frame
    if_rigid: np.ndarray  # Likewise, if the tissue were known to be still.


class Deformation:
    def __init__(self, optics: Optics, freedom_m: float = 1e-5) -> None:
        self._optics, self._first_freedom = optics, freedom_m**2
        self._bumps = np.zeros((0, 8))  # Each has a centre, a width, its last shift, and that one's variance.
        self._scatter = np.eye(3) * 1e-9  # of the tissue's shifts

    def fit(
        self,
        world: np.ndarray,
        seen: np.ndarray,
        softness: np.ndarray,
        weights: np.ndarray,
        guess: np.ndarray,
    ) -> Fit:
        """Points (3, N) follow the bumps by their `softness`, from 0 to 1. `guess` must be near."""
        basis = self._basis(world, moved(guess, world)[2]) * softness
        expected, count = _MOMENTUM * self._bumps[:, 4:7], len(self._bumps)
        slopes, errors = linearised(self._optics, moved(guess, world + expected.T @ basis), seen)
        along_world = (guess[:3, :3].T @ slopes[:3].reshape(3, -1)).reshape(3, 3, -1)
        design = np.empty((6 + 3 * count, errors.size), np.float32)
        design[:6] = slopes.reshape(6, -1)
        np.multiply(
            basis[:, None, None], along_world.astype(np.float32), out=design[6:].reshape(count, 3, 3, -1)
        )

        across = np.linalg.inv(self._scatter / np.trace(self._scatter) + _SIDEWAYS * np.eye(3))
        stiffness = across / (self._bumps[:, 7, None, None] + _LEAST_M**2)
        own = 6 + np.arange(3 * count).reshape(-1, 3, 1)
        blocks, left = (own, own.transpose(0, 2, 1)), errors
        prior = np.eye(len(design))
        prior[blocks] = stiffness
        for outlier_px in _OUTLIER_PX:
            roots = np.tile(np.sqrt(weights) / NOISE_PX / (1 + np.square(left).sum(0) / outlier_px**2), 3)
            weighted = design * roots.astype(np.float32)
            information = prior + weighted @ weighted.T
            information[own, own] *= 1 + 1e-5  # Bumps overlap, and rounding must not make that indefinite.
            pulls = weighted @ (roots * errors.ravel()).astype(np.float32)
            solution = np.linalg.solve(information, pulls)
            left = errors - (solution.astype(np.float32) @ design).reshape(3, -1)

        covariance = np.linalg.inv(information)
        steps = expected + solution[6:].reshape(-1, 3)
        shifts = steps.T @ basis
        # MacKay's update: a bump's squared shift, over how many of its three numbers the images decide.
        decided = np.maximum(3 - (covariance[blocks] * stiffness).sum((1, 2)), 0.3)
        variances = (steps @ across * steps).sum(1) / decided
        self._bumps[:, 4:7] = steps
        self._bumps[:, 7] += _LEARNING * (variances - self._bumps[:, 7])
        self._scatter = (1 - _TURNING) * self._scatter + shifts @ shifts.T + 1e-15 * np.eye(3)
        errors_px = np.sqrt(np.square(left).sum(0))
        typical_px = weighted_quantile(errors_px, weights, 0.5)
        to_camera, if_rigid = as_motion(solution[:6]) @ guess, np.linalg.inv(information[:6, :6])
        return Fit(to_camera, shifts, errors_px, typical_px, covariance[:6, :6], if_rigid)

    def _basis(self, world: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Each bump's height at each point (K, N). Bumps come and go with the tissue in view."""
        lengths = np.square(world).sum(0)

        def widths_apart(bumps: np.ndarray) -> np.ndarray:
            centres, widths = bumps[:, :3], bumps[:, 3:4]
            return (np.square(centres).sum(1, keepdims=True) - 2 * centres @ world + lengths) / widths**2

        squares = widths_apart(self._bumps)
        kept = squares.min(1) < _REACH**2
        self._bumps, squares = self._bumps[kept], squares[kept]
        while len(squares) < _MOST_BUMPS and (gaps := squares.min(0, initial=np.inf)).max() > _SPACING**2:
            at = gaps.argmax()
            new = np.array([[*world[:, at], _WIDTH * max(depths[at], 0.01), 0, 0, 0, self._first_freedom]])
            self._bumps, squares = np.vstack([self._bumps, new]), np.vstack([squares, widths_apart(new)])
        return np.exp(np.minimum(squares, 30, dtype=np.float32) / -2)
