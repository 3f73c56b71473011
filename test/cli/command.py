"""Runs a command, and gives what it printed: to stderr if `status` is not 0, else to stdout."""

import subprocess
import sys

from typer.testing import CliRunner

from surgical_perception import UserError
from surgical_perception.cli.main import app

MODULE = ("-m", "surgical_perception.cli.main")


def run(*arguments, status=0):
    """In this process, since a new one takes seconds to load torch."""
    result = CliRunner().invoke(app, list(map(str, arguments)))
    error = result.exception
    if error and not isinstance(error, UserError | OSError | SystemExit):
        raise error
    said = result.stderr + (f"error: {error}\n" if error else "")
    assert result.exit_code == status, said
    return said if status else result.stdout


def run_process(*arguments, status=0, launcher=(), **options):
    command = [sys.executable, *launcher, *MODULE, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
    return result.stderr if status else result.stdout
