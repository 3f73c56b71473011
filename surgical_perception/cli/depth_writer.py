"""Writes depth files and their preview, in a thread, while the model works on the next frame."""

import io
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from surgical_perception.cli.depth_preview import PREVIEW_NAMES, DepthPreview
from surgical_perception.cli.results import require_empty, unfinished_result
from surgical_perception.files import whole_file
from surgical_perception.pictures import outline_mask

__all__ = ["DepthWriter", "require_empty"]

_METRIC, _RELATIVE, _INSTRUMENTS = "depth", "relative_depth", "instruments"
_OWN_FILES = (
    f"{_METRIC}/*.npy",
    f"{_RELATIVE}/*.npy",
    f"{_INSTRUMENTS}/*.png",
    *PREVIEW_NAMES,
    ".preview.partial.*",
)


class DepthWriter:
    """An error that leaves its `with` block keeps the whole frames, but lets the next run replace them."""

    def __init__(self, out: Path, is_metric: bool, rate_hz: float) -> None:
        self.folder = out / (_METRIC if is_metric else _RELATIVE)
        self.count = 0
        self._out = out
        self._preview = DepthPreview(out, rate_hz)
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None
        self._stack = ExitStack()

    @property
    def preview(self) -> Path:
        return self._preview.path

    def __enter__(self) -> "DepthWriter":
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.callback(self._finish_pending)
        self._thread.shutdown()
        self._stack.__exit__(*error)

    def write(
        self, name: str, image: np.ndarray, depth: np.ndarray, instruments: np.ndarray | None = None
    ) -> None:
        if self._pending is None:  # A run that writes nothing leaves nothing.
            self._stack.enter_context(unfinished_result(self._out, _OWN_FILES))
            self._stack.callback(self._preview.close)
        self._finish_pending()
        self._pending = self._thread.submit(self._write, name, image, depth, instruments)

    def _finish_pending(self) -> None:
        if self._pending:
            self._pending.result()

    def _write(
        self, name: str, image: np.ndarray, depth: np.ndarray, instruments: np.ndarray | None = None
    ) -> None:
        content = io.BytesIO()  # Given a real file, NumPy does not say why a write failed.
        np.save(content, depth)
        with whole_file(self.folder / f"{name}.npy") as partial:
            partial.write_bytes(content.getbuffer())
        if instruments is not None:
            with whole_file(self._out / _INSTRUMENTS / f"{name}.png") as partial:
                partial.write_bytes(
                    cv2.imencode(".png", instruments.view(np.uint8) * np.uint8(255))[1].tobytes()
                )
            image = outline_mask(image, instruments)
        self.count += 1
        self._preview.add(image, depth)
