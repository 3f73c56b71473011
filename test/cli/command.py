import subprocess
import sys


def run(*arguments, status=0, launcher=()):
    command = [sys.executable, *launcher, "-m", "surgical_perception.cli.main", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.returncode == status, result.stderr
    return result.stderr if status else result.stdout
