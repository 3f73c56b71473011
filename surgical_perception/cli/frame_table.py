"""A CSV with many rows for each frame."""

from collections.abc import Mapping
from typing import TextIO

import numpy as np


class FrameTable:
    def __init__(self, file: TextIO, columns: Mapping[str, str]) -> None:
        """`columns` are the names and formats of those after the frame's number."""
        self._file, self._frame = file, 0
        self._line = ",".join(["%d", *columns.values()]) + "\n"
        print("frame", *columns, sep=",", file=file)

    def write_frame(self, *values: np.ndarray) -> None:
        """Each array has one or more of the columns."""
        rows = np.column_stack([np.full(len(values[0]), self._frame), *values])
        self._file.write(self._line * len(rows) % tuple(rows.ravel().tolist()))  # twice np.savetxt's speed
        self._frame += 1
