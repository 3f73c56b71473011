"""Files such as scene_points000012.tiff, from their .tar.gz or from where it was unpacked."""

import re
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from indexed_gzip import IndexedGzipFile

from surgical_perception.errors import UserError

_MAX_MEMBERS = 20_000  # SCARED's longest video has about a tenth as many frames
_MAX_HEADER_BYTES = 1 << 16
_SEEK_SPACING_BYTES = 8 << 20  # Each place that can be gone back to takes 32 kB of memory.
_BUFFER_BYTES = 1 << 16  # By default it reads four spacings ahead.


class _BoundedHeader(tarfile.TarInfo):
    """tarfile would read a long name or an extended header of any size into memory."""

    @classmethod
    def frombuf(cls, buf: Any, encoding: str, errors: str) -> Any:
        header = super().frombuf(buf, encoding, errors)
        if header.size < 0 or (header.size > _MAX_HEADER_BYTES and header.type != tarfile.REGTYPE):
            raise tarfile.ReadError(f"a header claims {header.size} bytes")
        return header


class NumberedFiles:
    """Reads in any order. Nothing is extracted, and the archive is scanned once, only as far as needed."""

    def __init__(self, folder: Path, stem: str, suffix: str, max_bytes: int) -> None:
        self._archive, self._max_bytes = folder / f"{stem}.tar.gz", max_bytes
        self._stem, self._suffix = stem, suffix
        self._pattern = re.compile(rf"(?:^|/){stem}([0-9]{{1,9}}){re.escape(suffix)}$")
        found = ((self._index_of(file.name), file) for file in folder.rglob(f"{stem}*{suffix}"))
        self._unpacked = {index: file for index, file in found if index is not None}
        self.exist = bool(self._unpacked) or self._archive.exists()
        self._gzip: Any = None  # opened on first use
        self._members: dict[int, tarfile.TarInfo] = {}

    def __enter__(self) -> "NumberedFiles":
        return self

    def __exit__(self, *_: object) -> None:
        if self._gzip:
            self._gzip.close()

    def name_of(self, index: int) -> str:
        return str(self._unpacked.get(index, f"{self._stem}{index:06d}{self._suffix} in {self._archive}"))

    def read(self, index: int) -> bytes:
        if index in self._unpacked:
            self._check_size(index, self._unpacked[index].stat().st_size)
            return self._unpacked[index].read_bytes()
        if not self._archive.exists():
            raise UserError(
                f"{self._archive.parent} lacks {self._stem}{index:06d}{self._suffix}; "
                f"unpack {self._archive.name} again, or put it there"
            )
        with self._naming_the_archive():
            member = self._member(index)
            self._check_size(index, member.size)
            self._gzip.seek(member.offset_data)
            content = self._gzip.read(member.size)
            if len(content) < member.size:
                raise EOFError(f"it ends inside {member.name}")
            return content

    def verify(self) -> None:
        """gzip's checksum is at the very end, so only that shows whether what was read is right."""
        if self._gzip:
            with self._naming_the_archive():
                self._gzip.seek(sys.maxsize)

    def _member(self, index: int) -> tarfile.TarInfo:
        if not self._gzip:
            self._gzip = IndexedGzipFile(
                str(self._archive), spacing=_SEEK_SPACING_BYTES, buffer_size=_BUFFER_BYTES
            )
            self._scan = self._scan_members()
        while index not in self._members:
            if (member := next(self._scan, None)) is None:
                self.verify()
                raise UserError(f"there is no {self.name_of(index)}; download the archive again")
            if member.isreg() and (number := self._index_of(member.name)) is not None:
                self._members.setdefault(number, member)
        return self._members[index]

    def _scan_members(self) -> Iterator[tarfile.TarInfo]:
        with tarfile.TarFile(fileobj=self._gzip, tarinfo=_BoundedHeader) as tar:
            for count, member in enumerate(tar):
                if count == _MAX_MEMBERS:
                    raise tarfile.ReadError(f"it has over {_MAX_MEMBERS} members")
                yield member

    def _index_of(self, name: str) -> int | None:
        return int(match[1]) if (match := self._pattern.search(name)) else None

    def _check_size(self, index: int, size: int) -> None:
        if size > self._max_bytes:
            raise UserError(
                f"{self.name_of(index)} has {size} bytes, not at most {self._max_bytes}; download it again"
            )

    @contextmanager
    def _naming_the_archive(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError, tarfile.TarError) as error:
            if getattr(error, "errno", None):
                raise UserError(f"cannot read the archive {self._archive}: {error}") from error
            # indexed_gzip reports damage as an OSError that holds only its own error code.
            cause = "it does not unpack" if isinstance(error, OSError) else error
            raise UserError(
                f"the archive {self._archive} is cut short or damaged ({cause}); download it again"
            ) from error
