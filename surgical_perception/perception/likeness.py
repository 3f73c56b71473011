"""Compares small patches of two views: where they fit best, and whether they show the same tissue."""

import cv2
import numpy as np

_OFFSETS = np.mgrid[-8:9:2, -8:9:2].reshape(2, -1).T.astype(np.float32)


def without_light(grey: np.ndarray) -> np.ndarray:
    """The texture alone, around the level 128."""
    return cv2.addWeighted(grey, 2, cv2.blur(grey, (15, 15)), -2, 128)


def likeness(a: np.ndarray, points_a: np.ndarray, b: np.ndarray, points_b: np.ndarray) -> np.ndarray:
    """The correlation around each pair of points (N, 2), in two views that are `without_light`."""
    return (_patches(a, points_a) * _patches(b, points_b)).sum(1)


def aligned(
    a: np.ndarray, points_a: np.ndarray, b: np.ndarray, guesses_b: np.ndarray, patch_px: int
) -> tuple[np.ndarray, np.ndarray]:
    """The points in b by Lucas-Kanade, from guesses that are near, and which of them it could solve for."""
    points_b, status, _ = cv2.calcOpticalFlowPyrLK(
        a,
        b,
        points_a,
        guesses_b.copy(),
        winSize=(patch_px, patch_px),
        maxLevel=0,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.02),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return points_b, status[:, 0] > 0


def _patches(detail: np.ndarray, points: np.ndarray) -> np.ndarray:
    patches = cv2.remap(detail, points[:, None] + _OFFSETS, None, cv2.INTER_LINEAR) - np.float32(128)
    return patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 1e-3)
