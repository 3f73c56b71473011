"""The one error that the command line and the nodes show without a traceback."""

import os
from pathlib import Path


class UserError(ValueError):
    """Bad input. The message is one line that names the cause and the fix."""


def require_new(*paths: Path) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise UserError(f"{path} exists already; remove it, or give another name")
        require_writable(path.parent)


def require_writable(folder: Path) -> None:
    """Refuses before the slow work what would fail after it. The folder need not exist yet."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise UserError(f"cannot write in {nearest}, which is read-only or not a folder; give another place")
