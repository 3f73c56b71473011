"""Refines matches by wide patches. In heavy noise, the network is wrong alike over whole regions."""

import cv2
import numpy as np

from surgical_perception.perception.homographies import scaling, through
from surgical_perception.perception.likeness import aligned

_HEAVY_NOISE = 6.0  # grey levels
_PATCH_PX, _MOST_MOVED_PX = 27, 2.0


def refined_if_noisy(
    images: tuple[np.ndarray, np.ndarray], size: tuple[int, int], rows: np.ndarray, a_to_b: np.ndarray
) -> np.ndarray:
    """The points in b of matches (N, 4), after Lucas-Kanade at the height and width `size`."""
    a, b = (
        cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size[::-1], interpolation=cv2.INTER_AREA)
        for image in images
    )
    if _noise(a, through(inward := scaling(images[0].shape, size), rows[:, :2])) < _HEAVY_NOISE:
        return rows[:, 2:4]
    to_b = a_to_b @ np.linalg.inv(inward)
    warp = scaling(images[1].shape, size) @ to_b
    b = cv2.warpPerspective(b, warp, size[::-1], flags=cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC)
    ends = through(np.linalg.inv(to_b), rows[:, 2:4])
    found, holds = aligned(_detail(a), through(inward, rows[:, :2]), _detail(b), ends, _PATCH_PX)
    holds &= np.hypot(*(found - ends).T) < _MOST_MOVED_PX
    return through(to_b, np.where(holds[:, None], found, ends))


def _noise(grey: np.ndarray, points: np.ndarray) -> float:
    """Its deviation at these points, from a difference that is six times the noise and blind to detail."""
    x, y = points.astype(int).T
    return float(np.median(np.abs(cv2.Sobel(grey, cv2.CV_32F, 2, 2)[y, x]))) / 0.675 / 6


def _detail(grey: np.ndarray) -> np.ndarray:
    fine = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1.3)
    return cv2.addWeighted(fine, 3, cv2.blur(fine, (21, 21)), -3, 128, dtype=cv2.CV_8U)
