"""A small video for people, which gets its name only once it is whole."""

from collections.abc import Generator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from surgical_perception.files import whole_file

_MAX_TICKS_A_SECOND = 65535  # MPEG-4's limit


class PreviewVideo:
    """It keeps the size of its first picture, made even."""

    def __init__(self, path: Path, rate_hz: float) -> None:
        self._path, self._rate_hz = path, rate_hz
        self._encoder: Generator[None, np.ndarray | None, None] | None = None

    def write(self, picture: np.ndarray) -> None:
        if self._encoder:
            self._encoder.send(picture)
            return
        size = [side + side % 2 for side in picture.shape[1::-1]]
        self._encoder = _encode(self._path, cv2.resize(picture, size), self._rate_hz)
        next(self._encoder)

    def close(self) -> None:
        """The video gets its name here, unless writing it has failed."""
        if self._encoder:
            with suppress(StopIteration):
                self._encoder.send(None)


def _encode(path: Path, first: np.ndarray, rate_hz: float) -> Generator[None, np.ndarray | None, None]:
    """Takes pictures until it is sent None. OpenCV's writer would not report a full disk."""
    import av

    period_s = Fraction(1 / min(max(rate_hz, 0.1), 1000)).limit_denominator(_MAX_TICKS_A_SECOND)
    with whole_file(path) as partial, av.open(str(partial.absolute()), "w") as container:
        stream = container.add_stream("mpeg4", 1 / period_s, options={"qmin": "3", "qmax": "3"})
        stream.codec_context.height, stream.codec_context.width = first.shape[:2]
        picture: np.ndarray | None = first
        while picture is not None:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            picture = yield
        container.mux(stream.encode(None))
