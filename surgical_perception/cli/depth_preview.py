"""Image and depth side by side: a picture of the first frame, and a video from the second on."""

from collections.abc import Generator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from surgical_perception.files import whole_file
from surgical_perception.pictures import colorize_depth, depth_limits, side_by_side
from surgical_perception.sources.images import write_image

PREVIEW_NAMES = _PICTURE, _VIDEO = "preview.png", "preview.mp4"
_PREVIEW_PX = 640
_MAX_TICKS_A_SECOND = 65535  # MPEG-4's limit


class DepthPreview:
    def __init__(self, folder: Path, rate_hz: float) -> None:
        self.path = folder / _PICTURE
        self._rate_hz = rate_hz
        self._first: np.ndarray | None = None
        self._video: Generator[None, np.ndarray | None, None] | None = None
        self._limits = np.ones(2)

    def add(self, image: np.ndarray, depth: np.ndarray) -> None:
        picture = self._picture(image, depth)
        if self._first is None:
            write_image(self.path, picture)
            self._first = picture
            return
        if self._video is None:
            self.path = self.path.with_name(_VIDEO)
            self._video = _encode(self.path, self._first, self._rate_hz)
            next(self._video)
        self._video.send(picture)

    def close(self) -> None:
        """The video gets its name here, unless writing it has failed."""
        if self._video:
            with suppress(StopIteration):
                self._video.send(None)

    def _picture(self, image: np.ndarray, depth: np.ndarray) -> np.ndarray:
        scale = min(1, _PREVIEW_PX / max(depth.shape))
        height, width = (2 * max(1, round(side * scale / 2)) for side in depth.shape)
        if self._first is not None:  # A video keeps its first size.
            height, width = len(self._first), self._first.shape[1] // 2
        image, depth = cv2.resize(image, (width, height)), cv2.resize(depth, (width, height))
        # The colour scale follows slowly, so that a still scene keeps its colours.
        if np.isfinite(depth).any():
            weight = 0.2 if self._limits[0] < self._limits[1] else 1
            self._limits = (1 - weight) * self._limits + weight * np.array(depth_limits(depth))
        near, far = self._limits.tolist()
        return side_by_side(image, colorize_depth(depth, (near, far) if near < far else None))


def _encode(path: Path, first: np.ndarray, rate_hz: float) -> Generator[None, np.ndarray | None, None]:
    """Takes pictures until it is sent None. OpenCV's writer would not report a full disk."""
    import av

    period_s = Fraction(1 / min(max(rate_hz, 0.1), 1000)).limit_denominator(_MAX_TICKS_A_SECOND)
    with whole_file(path) as partial, av.open(str(partial.absolute()), "w") as container:
        stream = container.add_stream("mpeg4", 1 / period_s, options={"qmin": "3", "qmax": "3"})
        stream.height, stream.width = first.shape[:2]
        picture: np.ndarray | None = first
        while picture is not None:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            picture = yield
        container.mux(stream.encode(None))
