"""Samples that are prepared once on disk and read a batch at a time, so that memory stays flat.

A sample is a tuple of tensors. A file holds them raw, one after another, and a JSON file describes it.
"""

import fcntl
import json
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surgical_perception.errors import UserError
from surgical_perception.files import naming_write_errors, whole_file, write_whole
from surgical_perception.sources.render.dice import Dice

Notes = dict[str, Any]  # What preparing found out, as JSON.
Make = Callable[[Notes], Iterable[Sequence[Tensor]]]  # Yields samples in batches of any size.


@dataclass(frozen=True)
class Contents:
    key: str  # Of all that the samples were made from.
    layout: list[tuple[str, list[int]]]  # Each tensor's type and shape.
    count: int
    notes: Notes

    @property
    def sample_bytes(self) -> int:
        return sum(np.dtype(kind).itemsize * int(np.prod(shape)) for kind, shape in self.layout)


@dataclass(frozen=True)
class SampleFile:
    path: Path
    contents: Contents

    @classmethod
    def prepared(cls, path: Path, key: str, make: Make) -> "SampleFile":
        """Makes it unless it is there. Of processes that share a disk, one does, and the rest wait."""
        with naming_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = (path.parent / ".lock").open("w")
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return cls(path, _contents_of(path, key) or _write(path, key, make))

    def read_into(self, row: int, targets: Iterable[np.ndarray]) -> None:
        # Not a memory map, whose pages would count as the process's own.
        with self.path.open("rb", buffering=0) as file:
            size = self.contents.sample_bytes
            if os.preadv(file.fileno(), [x.data for x in targets], row * size) != size:
                raise UserError(f"{self.path} was cut short during training; run the same command again")


class Samples:
    """Chosen rows of some files of one layout, counted through from 0."""

    def __init__(self, parts: Sequence[tuple[SampleFile, Sequence[int]]], device: torch.device) -> None:
        self._parts, self.device = [(file, rows) for file, rows in parts if rows], device
        self._starts = list(accumulate((len(rows) for _, rows in self._parts), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def read(self, indices: Sequence[int], rows_later: int = 0) -> list[Tensor]:
        """A batch on the device. `rows_later` takes each one's neighbour in its file instead."""
        layout = self._parts[0][0].contents.layout
        batch = [np.empty((len(indices), *shape), kind) for kind, shape in layout]
        for place, index in enumerate(indices):
            part = bisect_right(self._starts, index) - 1
            file, rows = self._parts[part]
            file.read_into(rows[index - self._starts[part]] + rows_later, (x[place] for x in batch))
        return [torch.from_numpy(x).to(self.device) for x in batch]

    def draw(self, dice: Dice) -> list[Tensor]:
        return self.read(dice.index(len(self)).tolist())

    def evenly(self, most: int) -> Iterator[list[Tensor]]:
        """Batches of one, evenly spaced."""
        return (self.read([index]) for index in range(0, len(self), 1 + len(self) // most))


def _contents_of(path: Path, key: str) -> Contents | None:
    """None unless the file is whole and was made from the same things."""
    try:
        contents = Contents(**json.loads(path.with_suffix(".json").read_bytes()))
        is_whole = path.stat().st_size == contents.count * contents.sample_bytes
    except (OSError, ValueError, TypeError):
        return None
    return contents if is_whole and contents.key == key else None


def _write(path: Path, key: str, make: Make) -> Contents:
    description, count = path.with_suffix(".json"), 0
    notes: Notes = {}
    layout: list[tuple[str, list[int]]] = []
    for stale in (description, path):
        stale.unlink(missing_ok=True)
    with whole_file(path) as partial, partial.open("wb") as file:
        for batch in make(notes):
            arrays = [tensor.cpu().numpy() for tensor in batch]
            layout = [(x.dtype.name, list(x.shape[1:])) for x in arrays]
            for sample in zip(*arrays, strict=True):
                file.writelines(x.tobytes() for x in sample)
            count += len(arrays[0])
        file.flush()
        os.fsync(file.fileno())
    text = json.dumps(asdict(Contents(key, layout, count, notes)))
    write_whole(description, text.encode())
    return Contents(**json.loads(text))
