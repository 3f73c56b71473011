"""A video with a known truth, from real stills: tissue that bends, rolls and zooms under an instrument."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

FRAMES = 150
SIZE = (640, 480)
_ROLL, _ZOOM, _BEND_PX = math.radians(45), 1.3, 9.0
_NOISE_LEVELS = 2.0
_CENTRE = np.array(SIZE, np.float32) / 2


class WarpedVideo:
    """`instrument` is a still and its mask. It crosses the view at `speed_px` a frame."""

    def __init__(
        self,
        tissue: np.ndarray,
        instrument: tuple[np.ndarray, np.ndarray] | None = None,
        speed_px: float = 1.5,
        frames: int = FRAMES,
        seed: int = 0,
    ) -> None:
        self.frames, self._speed_px, self._seed = frames, speed_px, seed
        self._tissue = _covering(tissue)
        self._instrument = instrument and [
            _covering(x) for x in (instrument[0], (instrument[1] > 0) * np.float32(1))
        ]
        self._pixels = np.dstack(np.meshgrid(np.arange(SIZE[0]), np.arange(SIZE[1]))).astype(np.float32)

    def on_tissue(self, index: int, points: np.ndarray) -> np.ndarray:
        """Where pixels (..., 2) of this frame lie on the tissue: its pixels in the first frame."""
        share, centred = index / FRAMES, points - _CENTRE
        cos, sin = math.cos(_ROLL * share), math.sin(_ROLL * share)
        waves = np.sin(centred[..., ::-1] / 70 + np.array([1.0, 2.5], np.float32) + 3 * share)
        bent = centred + _BEND_PX * math.sin(5 * share) * waves
        return (bent @ np.array([[cos, sin], [-sin, cos]], np.float32)) / self.zoom(index) + _CENTRE

    def in_frame(self, index: int, origins: np.ndarray) -> np.ndarray:
        """The inverse of `on_tissue`."""
        cos, sin = math.cos(_ROLL * index / FRAMES), math.sin(_ROLL * index / FRAMES)
        back, points = np.array([[cos, -sin], [sin, cos]], np.float32) * self.zoom(index), origins
        for _ in range(8):  # The bend is so gentle that each step gains a digit.
            points = points + (origins - self.on_tissue(index, points)) @ back
        return points.astype(np.float32)

    def zoom(self, index: int) -> float:
        return _ZOOM ** (index / FRAMES)

    def cover(self, index: int) -> np.ndarray:
        """1 on the instrument."""
        return self._moved(index)[1] if self._instrument else np.zeros(SIZE[::-1], np.float32)

    def __iter__(self) -> Iterator[np.ndarray]:
        random = np.random.default_rng(self._seed)
        for index in range(self.frames):
            source = self.on_tissue(index, self._pixels).astype(np.float32)
            image = cv2.remap(self._tissue, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            if self._instrument:
                steel, cover = self._moved(index)
                image = cv2.blendLinear(steel, image, cover, 1 - cover)
            noise = random.standard_normal((*SIZE[::-1], 1), np.float32) * _NOISE_LEVELS
            yield (image + noise).round().clip(0, 255).astype(np.uint8)

    def _moved(self, index: int) -> list[np.ndarray]:
        """The instrument slides along the edge that it enters by, so that its cut end never shows."""
        assert self._instrument
        mask = self._instrument[1]
        sideways = mask[[0, -1]].sum() > mask[:, [0, -1]].sum()
        shift = self._speed_px * (index - self.frames / 2) * np.array([sideways, not sideways])
        return [cv2.warpAffine(x, np.column_stack([np.eye(2), shift]), SIZE) for x in self._instrument]


def _covering(image: np.ndarray) -> np.ndarray:
    """The middle of the image, at the video's size."""
    width = min(image.shape[1], len(image) * SIZE[0] // SIZE[1])
    left = (image.shape[1] - width) // 2
    return cv2.resize(image[:, left : left + width], SIZE)
