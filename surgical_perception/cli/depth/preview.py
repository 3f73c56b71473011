"""Image and depth side by side: a picture of the first frame, and a video from the second on."""

from pathlib import Path

import cv2
import numpy as np

from surgical_perception.cli.preview_video import PreviewVideo
from surgical_perception.pictures import colorize_depth, depth_limits, outline_mask, side_by_side
from surgical_perception.sources.images import write_image

PICTURE, VIDEO = "preview.png", "preview.mp4"
_PREVIEW_PX = 640


class DepthPreview:
    def __init__(self, folder: Path, rate_hz: float, is_metric: bool) -> None:
        self.path = folder / PICTURE
        self._first: np.ndarray | None = None
        self._video = PreviewVideo(folder / VIDEO, rate_hz)
        self._limits, self._is_metric = np.ones(2), is_metric

    def add(self, image: np.ndarray, depth: np.ndarray, instruments: np.ndarray | None) -> None:
        picture = self._picture(image, depth, instruments)
        if self._first is None:
            write_image(self.path, picture)
            self._first = picture
            return
        if self.path.name != VIDEO:
            self.path = self.path.with_name(VIDEO)
            self._video.write(self._first)
        self._video.write(picture)

    def close(self) -> None:
        self._video.close()

    def _picture(self, image: np.ndarray, depth: np.ndarray, instruments: np.ndarray | None) -> np.ndarray:
        scale = min(1, _PREVIEW_PX / max(depth.shape))
        height, width = (2 * max(1, round(side * scale / 2)) for side in depth.shape)
        if self._first is not None:  # A video keeps its first size.
            height, width = len(self._first), self._first.shape[1] // 2
        image, depth = cv2.resize(image, (width, height)), cv2.resize(depth, (width, height))
        if instruments is not None:
            image = outline_mask(image, cv2.resize(instruments.view(np.uint8), (width, height)))
        # The colour scale follows slowly, so that a still scene keeps its colours.
        if np.isfinite(depth).any():
            weight = 0.2 if self._limits[0] < self._limits[1] else 1
            self._limits = (1 - weight) * self._limits + weight * np.array(depth_limits(depth))
        near, far = self._limits.tolist()
        return side_by_side(
            image, colorize_depth(depth, (near, far) if near < far else None, self._is_metric)
        )
