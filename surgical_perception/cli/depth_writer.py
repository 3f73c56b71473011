"""Writes depth files and their preview, in a thread, while the model works on the next frame."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from surgical_perception.errors import UserError
from surgical_perception.pictures import colorize_depth, depth_limits, side_by_side
from surgical_perception.sources.images import write_image

_PREVIEW_PX = 640


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder; remove it, or give another --out")


class DepthWriter:
    def __init__(self, out: Path, is_metric: bool, rate_hz: float) -> None:
        self.folder = out / ("depth" if is_metric else "relative_depth")
        self.preview = out / "preview.png"  # The first frame; a video from the second on.
        self.count = 0
        self._rate_hz = rate_hz
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None
        self._video: cv2.VideoWriter | None = None
        self._first: np.ndarray = np.empty(0)
        self._limits = np.ones(2)

    def __enter__(self) -> "DepthWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        if self._video:
            self._video.release()
        self._finish_pending()

    def write(self, name: str, image: np.ndarray, depth: np.ndarray) -> None:
        self._finish_pending()
        self._pending = self._thread.submit(self._write, name, image, depth)

    def _finish_pending(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending.result()

    def _write(self, name: str, image: np.ndarray, depth: np.ndarray) -> None:
        file = self.folder / f"{name}.npy"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            np.save(file, depth)
        except OSError as error:
            raise UserError(
                f"cannot write {file}: {error.strerror or error}; check the disk's space"
            ) from error
        picture = self._picture(image, depth)
        if self.count == 0:
            write_image(self.preview, picture)
            self._first = picture
        else:
            self._video = self._video or self._start_video()
            self._video.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
        self.count += 1

    def _picture(self, image: np.ndarray, depth: np.ndarray) -> np.ndarray:
        scale = min(1, _PREVIEW_PX / max(depth.shape))
        height, width = (2 * max(1, round(side * scale / 2)) for side in depth.shape)
        if self.count:  # A video keeps its first size.
            height, width = len(self._first), self._first.shape[1] // 2
        image, depth = cv2.resize(image, (width, height)), cv2.resize(depth, (width, height))
        # The colour scale follows slowly, so that a still scene keeps its colours.
        if np.isfinite(depth).any():
            weight = 0.2 if self._limits[0] < self._limits[1] else 1
            self._limits = (1 - weight) * self._limits + weight * np.array(depth_limits(depth))
        near, far = self._limits.tolist()
        return side_by_side(image, colorize_depth(depth, (near, far) if near < far else None))

    def _start_video(self) -> cv2.VideoWriter:
        self.preview = self.preview.with_suffix(".mp4")
        size = self._first.shape[1::-1]
        video = cv2.VideoWriter(str(self.preview), cv2.VideoWriter.fourcc(*"mp4v"), self._rate_hz, size)
        if not video.isOpened():
            raise UserError(f"cannot write {self.preview}; check that OpenCV was built with FFmpeg")
        video.write(cv2.cvtColor(self._first, cv2.COLOR_RGB2BGR))
        return video
