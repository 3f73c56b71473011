"""Frames from a video file."""

import os
from collections.abc import Container, Iterator
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from surgical_perception.errors import UserError
from surgical_perception.sources.frame import Frame, Source

# Containers state their length loosely: a soundtrack or an edit list may outlast the pictures.
_LENGTH_TOLERANCE_S = 0.5


class VideoSource(Source):
    def __init__(self, path: Path) -> None:
        self._path = path
        capture = self._open()
        self.rate_hz = capture.get(cv2.CAP_PROP_FPS)
        stated_count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        self.frame_count = stated_count if stated_count > 0 else None
        capture.release()
        if not self.rate_hz > 0:
            raise UserError(f"the video {path} states no frame rate; encode it again, with ffmpeg for one")

    def __iter__(self) -> Iterator[Frame]:
        return self.frames()

    def frames(self, wanted: Container[int] | None = None) -> Iterator[Frame]:
        """Frames that are not `wanted` are decoded, as later ones depend on them, but not converted."""
        capture = self._open()
        count, time_s = 0, 0.0
        try:
            while capture.grab():
                # Raw streams have no times of their own.
                time_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 or count / self.rate_hz
                if wanted is None or count in wanted:
                    bgr = capture.retrieve()[1]
                    rgb = cast("NDArray[np.uint8]", cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB, dst=bgr))
                    yield Frame(rgb, time_s, f"{count:06d}")
                count += 1
        finally:
            capture.release()
        missing_s = (self.frame_count or 0) / self.rate_hz - max(time_s, count / self.rate_hz)
        if count == 0 or missing_s > _LENGTH_TOLERANCE_S:
            raise UserError(
                f"the video {self._path} is cut short or damaged: it ends after {count} of "
                f"{self.frame_count or 'its'} frames; copy it again"
            )

    def _open(self) -> cv2.VideoCapture:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet: the errors here name the file
        capture = cv2.VideoCapture(str(self._path.absolute()))
        # FFmpeg would play a text file, as ANSI art.
        if not capture.isOpened() or capture.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"ansi"):
            raise UserError(f"cannot open {self._path}: it is cut short, damaged or not a video")
        return capture
