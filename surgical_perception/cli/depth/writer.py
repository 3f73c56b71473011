"""Writes each frame's files and the preview, in threads, while the model works on the next frames."""

import io
import math
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.lens import rectified_image
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.cli.depth import rgbd
from surgical_perception.cli.depth.journal import Entry, Journal, digest_of_frame
from surgical_perception.cli.depth.preview import PICTURE, VIDEO, DepthPreview
from surgical_perception.cli.results import MARK, remove_leftovers, unfinished_result
from surgical_perception.files import whole_file
from surgical_perception.perception.result import Result
from surgical_perception.sources import Frame
from surgical_perception.sources.images import read_mask

_METRIC, _RELATIVE, _INSTRUMENTS, _CONFIDENCE = "depth", "relative_depth", "instruments", "confidence"
_FRAME_FILES = (
    f"{_METRIC}/*.npy",
    f"{_RELATIVE}/*.npy",
    f"{_INSTRUMENTS}/*.png",
    f"{_CONFIDENCE}/*.png",
    *(f"{folder}/{name}" for folder in (rgbd.FOLDER, f"{rgbd.FOLDER}_[0-9]*") for name in rgbd.OWN_FILES),
)
_FRAMES_AT_ONCE = 4  # One core compresses slower than a GPU gives depth.
# A camera's noise leaves few runs of equal pixels, and looking for them takes a fifth of the time.
_WITHOUT_RUNS = (cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_HUFFMAN_ONLY)
_STAMP_STEP_S = 2e-6  # the least that the lists' six decimals tell apart


@dataclass(frozen=True)
class Plan:
    is_metric: bool
    stereo: bool
    depth_only: bool
    rate_hz: float
    settings: int  # a digest of all that decides the results, apart from the frames


class DepthWriter:
    """An error that leaves its `with` block keeps the whole frames, for the next run to keep or replace."""

    def __init__(self, out: Path, plan: Plan) -> None:
        self.folder = out / (_METRIC if plan.is_metric else _RELATIVE)
        self.preview = DepthPreview(out, plan.rate_hz, plan.is_metric)
        self.data_sets: list[Path] = []
        self.count, self.part = 0, 0
        self._out, self._plan, self._journal = out, plan, Journal(out / MARK)
        self._camera: Calibration | StereoCalibration | None = None
        self._described_part, self._time_s = 0, -math.inf
        self._is_locked = self._has_begun = False
        self._unrecorded: list[Entry] = []
        self._encoders, self._in_order = ThreadPoolExecutor(_FRAMES_AT_ONCE), ThreadPoolExecutor(1)
        self._pending: deque[Future[None]] = deque()
        self._stack = ExitStack()

    def __enter__(self) -> "DepthWriter":
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.callback(self._wait, 0)
        self._encoders.shutdown()
        self._in_order.shutdown()
        self._stack.__exit__(*error)

    def finished_entries(self) -> Iterator[Entry]:
        """An earlier run's, up to its last frame with files. The checks must see the later frames again."""
        without_files = []
        for entry in self._journal:
            without_files.append(entry)
            if entry.sizes:
                yield from without_files
                without_files.clear()

    def keep(self, frame: Frame, entry: Entry) -> bool:
        """Takes an earlier run's frame over, if it is the next one and this run would write the same."""
        if entry.digest != digest_of_frame(frame, self._plan.settings) or not entry.is_whole(self._out):
            return False
        self._lock()
        self._advance(frame)
        if entry.sizes:
            self._described_part = self.part
            image = rectified_image(frame.image, frame.calibration) if frame.calibration else frame.image
            mask = f"{_INSTRUMENTS}/{frame.name}.png"
            instruments = read_mask(self._out / mask) if mask in entry.sizes else None
            self.preview.add(image, np.load(self.folder / f"{frame.name}.npy"), instruments)
        return True

    def begin(self) -> None:
        """Removes what an earlier run left, except for the frames that were kept."""
        self._lock()
        self._has_begun = True
        kept_count = self.count - len(self._unrecorded)
        self._journal.keep_first(kept_count)
        kept = {self._out / name for entry in self._journal for name in entry.sizes}
        patterns = [*_FRAME_FILES, VIDEO]
        if kept:
            said = f"Keeping {kept_count} of the frames that a failed run left in {self._out}, and going on"
            print(said, file=sys.stderr)
        else:  # Otherwise the new preview has begun.
            patterns += [PICTURE, ".preview.partial.*"]
        remove_leftovers(self._out, patterns, kept)
        self._stack.callback(self._write_lists)

    def write(self, frame: Frame, result: Result) -> None:
        """A frame with a problem gets no files."""
        self._advance(frame)
        pose = None if result.pose is None else result.pose.tolist()
        digest = digest_of_frame(frame, self._plan.settings)
        entry = Entry(self.count - 1, frame.name, digest, self._time_s, self.part, result.check, pose, {})
        self._unrecorded.append(entry)
        if result.depth is None or result.check.problem:
            return
        if not self._has_begun:  # A run that writes nothing leaves nothing.
            self.begin()
        camera = self._camera if self._described_part != self.part else None
        self._described_part = self.part
        self._wait(_FRAMES_AT_ONCE - 1)
        written = self._encoders.submit(self._write_files, entry, result, camera)
        self._pending.append(self._in_order.submit(self._record, self._unrecorded[:-1], written, result))
        self._unrecorded.clear()

    def part_of(self, frame: Frame) -> int:
        """Of the next frame. Each change of the camera begins another data set."""
        return self.part + (self._camera_of(frame) != self._camera)

    def _lock(self) -> None:
        if not self._is_locked:
            self._stack.enter_context(unfinished_result(self._out))
            self._stack.callback(self.preview.close)
            self._is_locked = True

    def _advance(self, frame: Frame) -> None:
        self.count += 1
        self._time_s = max(frame.time_s, self._time_s + _STAMP_STEP_S)  # Poses are looked up by stamp.
        self.part, self._camera = self.part_of(frame), self._camera_of(frame)

    def _camera_of(self, frame: Frame) -> Calibration | StereoCalibration | None:
        return frame.rig if self._plan.stereo else frame.calibration

    def _wait(self, most_pending: int) -> None:
        while len(self._pending) > most_pending:
            if error := self._pending.popleft().exception():
                self._pending.clear()  # Their errors only follow from this one.
                raise error

    def _write_files(self, entry: Entry, result: Result, new_camera: Any) -> Entry:
        sizes = {}
        for name, content in self._contents(entry, result, new_camera):
            with whole_file(self._out / name) as partial:
                sizes[name] = partial.write_bytes(content)
        return replace(entry, sizes=sizes)

    def _contents(self, entry: Entry, result: Result, new_camera: Any) -> Iterator[tuple[str, Any]]:
        array = io.BytesIO()  # Given a real file, NumPy does not say why a write failed.
        np.save(array, result.depth)
        yield f"{self.folder.name}/{entry.name}.npy", array.getbuffer()
        if self._plan.depth_only:
            return
        if result.instruments is not None:
            yield f"{_INSTRUMENTS}/{entry.name}.png", _png(result.instruments.view(np.uint8) * np.uint8(255))
        if result.confidence is not None:
            yield f"{_CONFIDENCE}/{entry.name}.png", _png(cv2.convertScaleAbs(result.confidence, alpha=255))
        if not entry.part:  # There is no calibration.
            return
        folder, (colour, depth) = rgbd.folder_name(entry.part), rgbd.image_names(entry.index)
        if new_camera:
            yield f"{folder}/{rgbd.CAMERA}", rgbd.camera_json(new_camera)
        yield f"{folder}/{colour}", _png(cv2.cvtColor(result.image, cv2.COLOR_RGB2BGR), _WITHOUT_RUNS)
        if self._plan.is_metric:
            yield f"{folder}/{depth}", _png(rgbd.tissue_steps(result.depth, result.instruments))

    def _record(self, without_files: list[Entry], written: "Future[Entry]", result: Result) -> None:
        for entry in (*without_files, written.result()):
            self._journal.append(entry)
        self.preview.add(result.image, result.depth, result.instruments)

    def _write_lists(self) -> None:
        for part, entries in groupby(self._journal, lambda entry: entry.part):
            if (folder := self._out / rgbd.folder_name(part)).is_dir():
                rgbd.write_lists(folder, entries)
                self.data_sets.append(folder)


def _png(pixels: np.ndarray, options: Sequence[int] = ()) -> np.ndarray:
    return cv2.imencode(".png", pixels, options)[1]
