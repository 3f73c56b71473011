"""The folders that hold compiled code."""

import hashlib
import marshal
import os
import stat
from contextlib import suppress
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType
from typing import Any

from surgical_perception.errors import UserError

_MAX_FILES = 8


def compiled_file(fingerprint: str) -> Path:
    return use_private_caches() / f"{fingerprint}.compiled"


def remove_least_recently_used(folder: Path) -> None:
    with suppress(FileNotFoundError):  # Another process is doing the same.
        for stale in sorted(folder.glob("*.compiled"), key=os.path.getmtime)[:-_MAX_FILES]:
            stale.unlink()


def use_private_caches() -> Path:
    """Our cache's folder. Loading from it or from torch's runs code, so nobody else may write to them."""
    from torch._inductor import config
    from torch._inductor.runtime.cache_dir_utils import default_cache_dir

    config.cpp_cache_precompile_headers = False  # They stay under /tmp, wherever torch's cache is.
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = _private_folder(home / "surgical_perception", "XDG_CACHE_HOME")
    for variable, name in (("TORCHINDUCTOR_CACHE_DIR", "inductor"), ("TRITON_CACHE_DIR", "triton")):
        chosen = os.environ.get(variable)
        # torch itself sets these, to a name under /tmp that anyone can take first.
        if not chosen or Path(chosen).is_relative_to(default_cache_dir()):
            chosen = str(folder / name)
        os.environ[variable] = str(_private_folder(Path(chosen), variable))
    return folder


def _private_folder(folder: Path, variable: str) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    require_private(folder, variable)
    return folder.resolve()


def require_private(path: Path, variable: str) -> None:
    """Whoever can write to a folder above `path` can replace it, unless that folder is sticky like /tmp."""
    path = path.resolve()
    for part in (path, *path.parents):
        status = part.stat()
        others = stat.S_IWOTH | stat.S_IWGRP
        with suppress(KeyError):  # An id may have no name.
            if part.group() == part.owner():  # Ubuntu gives each user such a group, and lets it write.
                others = stat.S_IWOTH
        sticky_parent = part != path and status.st_mode & stat.S_ISVTX
        if status.st_uid not in (os.geteuid(), 0) or (status.st_mode & others and not sticky_parent):
            raise UserError(
                f"other users can write to {part}, so compiled code is not loaded from it; "
                f"set {variable} to a new folder that only you can write to"
            )


def cache_bytecode() -> None:
    """Inductor parses its long modules at each load, which holds the interpreter's lock for several frames.

    From now on their bytecode is kept beside them, so only the compiling process parses them.
    """
    from torch._inductor.runtime import compile_tasks

    vars(compile_tasks)["compile"] = _compile_once  # It hides the builtin there.


def _compile_once(source: str, path: str, *args: Any, **kwargs: Any) -> CodeType:
    digest = hashlib.sha256(source.encode() + MAGIC_NUMBER).hexdigest()[:16]
    file = Path(path).with_suffix(f".{digest}.bytecode")
    with suppress(OSError, EOFError, ValueError):
        return marshal.loads(file.read_bytes())
    code = compile(source, path, *args, **kwargs)
    with suppress(OSError):
        file.touch(mode=0o600)
        file.write_bytes(marshal.dumps(code))
    return code
