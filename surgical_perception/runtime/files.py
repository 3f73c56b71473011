"""Files that are replaced in one step."""

import os
from contextlib import suppress
from pathlib import Path

from surgical_perception.errors import UserError


def write_whole(path: Path, content: bytes) -> None:
    """Being killed leaves the old file or the new one, never a part."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise UserError(f"cannot write {path}: {error.strerror}") from error
