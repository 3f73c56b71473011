"""A frame as the anchors and the pose keep it: in grey, with what covers each part."""

from typing import NamedTuple

import numpy as np


class Sight(NamedTuple):
    grey: np.ndarray
    cover: np.ndarray  # int8, at any size: 1 on tissue, -1 on instruments and 0 on the border

    def is_clear(self, points: np.ndarray) -> np.ndarray:
        return cover_at(self.cover, points, self.grey.shape) > 0


def cover_at(cover: np.ndarray, points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """At points (N, 2) of an image of `shape`. It is 0 outside."""
    size = np.array(cover.shape[::-1])
    cells = np.floor((points + 0.5) * size / shape[1::-1]).astype(int)
    x, y = cells.clip(0, size - 1).T
    return ((cells >= 0) & (cells < size)).all(1) * cover[y, x]
