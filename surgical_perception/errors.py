"""The one error that the command line and the nodes show without a traceback."""

import os
from pathlib import Path


class UserError(ValueError):
    """Bad input. The message is one line that names the cause and the fix."""


def require_new(*paths: Path) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise UserError(f"{path} exists already; remove it, or give another name")
