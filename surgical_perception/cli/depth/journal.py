"""The record of a run's finished frames, from which an interrupted run goes on."""

import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from surgical_perception.files import naming_write_errors
from surgical_perception.perception.checks.verdict import Check
from surgical_perception.sources import Frame

_DIGESTED_ROWS = slice(None, None, 8)


@dataclass(frozen=True)
class Entry:
    index: int
    name: str
    digest: int  # of all that the frame's files were made from
    time_s: float
    part: int  # how many cameras there have been, up to this frame's
    check: Check
    pose: list[list[float]] | None
    sizes: dict[str, int]  # of its files, by their paths in the folder

    def is_whole(self, folder: Path) -> bool:
        """A power cut may empty a file after it was recorded."""
        files = {folder / name: size for name, size in self.sizes.items()}
        return all(file.is_file() and file.stat().st_size == size for file, size in files.items())


class Journal:
    """A line of JSON for each frame, in order."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __iter__(self) -> Iterator[Entry]:
        if not self._path.is_file():
            return
        with self._path.open("rb") as lines:
            for line in lines:
                try:
                    fields = json.loads(line[: line.index(b"\n")])
                    yield Entry(**{**fields, "check": Check(**fields["check"])})
                except (ValueError, TypeError, KeyError):  # The run died in this line.
                    return

    def append(self, entry: Entry) -> None:
        with naming_write_errors(self._path), self._path.open("a") as file:
            print(json.dumps(asdict(entry)), file=file)

    def keep_first(self, count: int) -> None:
        with self._path.open("r+b") as file:
            for _ in range(count):
                file.readline()
            file.truncate(file.tell())


def digest_of_settings(values: object, files: Iterable[Path]) -> int:
    return zlib.crc32(repr((values, [zlib.crc32(file.read_bytes()) for file in files])).encode())


def digest_of_frame(frame: Frame, settings: int) -> int:
    """By content, so that a source which was moved, or copied again in full, is recognised."""
    images = [image[_DIGESTED_ROWS] for image in (frame.image, frame.right) if image is not None]
    matrices = [matrix for eye in frame.camera.eyes for matrix in (eye.K, eye.D, eye.R, eye.P)]
    digest = zlib.crc32(repr((frame.name, frame.time_s, frame.image.shape)).encode(), settings)
    arrays: list[np.ndarray] = [*images, *matrices]
    for array in arrays:
        digest = zlib.crc32(array.tobytes(), digest)
    return digest
