"""A gzip file that can go back to marked places. The standard library's would start again from the top."""

import bisect
import zlib
from typing import Any, BinaryIO, NamedTuple

_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_INPUT_BYTES, _OUTPUT_BYTES = 1 << 16, 1 << 22


class _Mark(NamedTuple):
    position: int
    file_position: int
    inflater: Any  # about 40 kB


class SeekableGzip:
    """Raises EOFError if the file is cut short, and zlib.error if it is damaged."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._position, self._input = file, 0, b""
        self._inflater = zlib.decompressobj(_GZIP_WINDOW)
        self._marks: list[_Mark] = []
        self.mark()

    def mark(self) -> None:
        if not self._marks or self._position > self._marks[-1].position:
            file_position = self._file.tell() - len(self._input)
            self._marks.append(_Mark(self._position, file_position, self._inflater.copy()))

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        mark = self._marks[bisect.bisect(self._marks, position, key=lambda mark: mark.position) - 1]
        if not mark.position <= self._position <= position:
            self._file.seek(mark.file_position)
            self._position, self._input, self._inflater = mark.position, b"", mark.inflater.copy()
        while self._position < position and self._inflate(position - self._position):
            pass

    def read(self, size: int) -> bytes:
        pieces, end = [], self._position + size
        while self._position < end and (piece := self._inflate(end - self._position)):
            pieces.append(piece)
        return b"".join(pieces)

    def _inflate(self, limit: int) -> bytes:
        """Empty only at the end."""
        while True:
            self._input = self._input or self._file.read(_INPUT_BYTES)
            if self._inflater.eof:
                if not self._input.strip(b"\0"):  # gzip allows zeros as padding
                    return b""
                self._inflater = zlib.decompressobj(_GZIP_WINDOW)  # and one stream after another
            starved = not self._input
            piece = self._inflater.decompress(self._input, min(limit, _OUTPUT_BYTES))
            self._input = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
            self._position += len(piece)
            if piece:
                return piece
            if starved and not self._inflater.eof:
                raise EOFError("it ends too early")
