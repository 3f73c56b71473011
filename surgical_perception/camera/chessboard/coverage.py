"""Where in the image the boards have been. A lens is only known there."""

from collections.abc import Sequence

import cv2
import numpy as np

_PICTURE_PX = 640
# By the number of boards over a pixel.
_SHADES = np.array([(40, 40, 40), (35, 80, 110), (35, 115, 135), (45, 150, 140)], np.uint8)
_USED, _LEFT_OUT = (255, 255, 255), (255, 70, 70)


def share(boards: Sequence[np.ndarray], size: tuple[int, int]) -> float:
    """Of one eye's image, from each board's corners (N, 2)."""
    return float(np.mean(_counts(boards, size) > 0))


def picture(views: Sequence[np.ndarray], outliers: Sequence[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    """RGB, the left eye beside the right: brighter under more boards, with the outliers' corners in red."""
    halves = []
    for eye, name in enumerate(("left", "right")):
        boards = [view[eye] for view in views]
        half = _SHADES[_counts(boards, size).clip(max=len(_SHADES) - 1)]
        for chosen, colour in ((views, _USED), (outliers, _LEFT_OUT)):
            for view in chosen:
                for corner in _scaled(view[eye], size).tolist():
                    cv2.circle(half, corner, 1, colour, -1)
        label = f"{name}: {share(boards, size):.0%} covered"
        cv2.putText(half, label, (8, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, _USED, 1, cv2.LINE_AA)
        halves.append(np.pad(half, ((2, 2), (2, 2), (0, 0))))
    return np.hstack(halves)


def _counts(boards: Sequence[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    width, height = _scaled(np.array(size), size)
    counts = np.zeros((height, width), np.uint8)
    for corners in boards:
        board = np.zeros_like(counts)
        cv2.fillConvexPoly(board, cv2.convexHull(_scaled(corners, size)), (1,))
        counts += board
    return counts


def _scaled(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return (points * _PICTURE_PX / max(size)).round().astype(np.int32)
