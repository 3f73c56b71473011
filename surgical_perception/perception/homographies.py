"""Plane maps between the pixels of two images."""

import cv2
import numpy as np


def scaling(old: tuple[int, ...], new: tuple[int, ...]) -> np.ndarray:
    """From an image of one shape to the same at another."""
    x, y = new[1] / old[1], new[0] / old[0]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def turning(centre: tuple[float, ...], degrees: float) -> np.ndarray:
    return np.vstack([cv2.getRotationMatrix2D(centre, degrees, 1), [0, 0, 1]])


def through(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (N, 2), as float32."""
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return (mapped[:, :2] / mapped[:, 2:]).astype(np.float32)
