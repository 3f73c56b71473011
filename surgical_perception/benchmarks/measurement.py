"""What a benchmark is asked, and what it finds."""

import math
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

COMPILING_FAILED = "compiling failed; install a C compiler and torch 2.8 or later, or give --no-compile"


@dataclass(frozen=True)
class Trial:
    clip: Path
    device: str
    compile: bool
    dino_size: str
    seconds: float
    camera_hz: float


@dataclass(frozen=True)
class Measurement:
    """NaN where a figure does not apply."""

    method: str
    p50_ms: float
    p99_ms: float
    mean_ms: float
    start_up_s: float
    peak_mb: float
    dropped: float = math.nan  # share of the camera's frames


def summary_ms(times_s: Sequence[float]) -> tuple[float, float, float]:
    """p50, p99 and the mean, which counts work that only some frames do."""
    p50, p99 = 1000 * np.percentile(times_s, (50, 99))
    return float(p50), float(p99), 1000 * float(np.mean(times_s))


def peak_memory_mb(pid: int) -> float:
    """Resident, or 0 once it has ended. getrusage would count the parent's memory at the fork too."""
    peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()
    return int(peak[0]) / 1024 if peak else 0.0


def peak_memory_until_exit_mb(process: subprocess.Popen[Any]) -> float:
    peak_mb = 0.0
    while process.poll() is None:
        peak_mb = max(peak_mb, peak_memory_mb(process.pid))
        time.sleep(0.01)
    return peak_mb
