"""A command's folder or file of results. A failed run leaves a mark, and only then may it be replaced."""

import fcntl
import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from surgical_perception.errors import UserError, require_new, require_writable
from surgical_perception.files import naming_write_errors, whole_file

MARK = ".unfinished"


def require_empty(folder: Path) -> None:
    """A folder that a failed run left counts as empty."""
    if folder.exists() and not (folder / MARK).exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder; remove it, or give another --out")
    require_writable(folder)


@contextmanager
def unfinished_result(folder: Path, own_files: Iterable[str] = ()) -> Iterator[None]:
    """Removes a failed run's `own_files`, which are patterns. The mark stays unless the block succeeds."""
    require_empty(folder)
    with ExitStack() as stack:
        with naming_write_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
            mark = stack.enter_context((folder / MARK).open("a"))
        try:
            fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise UserError(f"another run is writing in {folder}; give another --out") from error
        except OSError:
            pass  # Some network file systems have no locks.
        remove_leftovers(folder, own_files)
        yield
        (folder / MARK).unlink()


def require_new_file(path: Path) -> None:
    """A file that a failed run left counts as absent."""
    if not _mark_of(path).exists():
        require_new(path)
    elif path.exists():
        print(f"Replacing {path}, which a failed run left", file=sys.stderr)


@contextmanager
def result_file(path: Path) -> Iterator[TextIO]:
    """After bad input or Ctrl-C, what was written is kept and marked. After a failed write, nothing is."""
    failure: BaseException | None = None
    with whole_file(path) as partial, partial.open("w") as file:
        try:
            yield file
        except (UserError, KeyboardInterrupt) as error:
            failure = error
            _mark_of(path).touch()
    if failure:
        raise failure
    _mark_of(path).unlink(missing_ok=True)


def _mark_of(file: Path) -> Path:
    return file.with_name(f".{file.name}{MARK}")


def remove_leftovers(folder: Path, patterns: Iterable[str], kept: Container[Path] = ()) -> None:
    files = [file for pattern in patterns for file in folder.glob(pattern) if file not in kept]
    if files and not kept:
        print(f"Replacing the {len(files)} files that a failed run left in {folder}", file=sys.stderr)
    for file in files:
        file.unlink()
    for inner in sorted({file.parent for file in files} - {folder}, reverse=True):
        with suppress(OSError):  # It holds something else.
            inner.rmdir()
