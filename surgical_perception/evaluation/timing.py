"""Times rivals in turns, so that a busy machine slows them alike."""

import time
from collections.abc import Callable, Mapping

import numpy as np

from surgical_perception.runtime.cuda import CALLS_BEFORE_COMPILING
from surgical_perception.runtime.runner import Runner

Rival = Callable[[int], object]  # Called with a rising count, to pick its input by.

_ROUNDS = 5


def once_compiled(rival: Rival, runner: Runner) -> Rival:
    for count in range(CALLS_BEFORE_COMPILING + 2):
        rival(count)
    runner.wait_until_compiled()
    return rival


def median_ms(rivals: Mapping[str, Rival], seconds: float) -> dict[str, float]:
    """Each rival runs for about `seconds` in all."""
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    for call in rivals.values():
        for count in range(3):
            call(count)
    for _ in range(_ROUNDS):
        for name, call in rivals.items():
            end = time.perf_counter() + seconds / _ROUNDS
            while (started := time.perf_counter()) < end:
                call(len(samples[name]))
                samples[name].append(time.perf_counter() - started)
    return {name: 1000 * float(np.median(times)) for name, times in samples.items()}
