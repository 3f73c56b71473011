"""Files that get their final name only once they are whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from surgical_perception.errors import UserError


@contextmanager
def naming_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"cannot write {path}: {error.strerror or error}; check the free space and the permissions"
        ) from error


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yields a hidden file to write, with the same suffix. It replaces `path` unless there is an error."""
    partial = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        with naming_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_whole(path: Path, content: bytes) -> None:
    """Even a power cut leaves the old file or the new one, never a part."""
    with whole_file(path) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
