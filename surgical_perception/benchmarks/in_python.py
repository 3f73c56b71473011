"""Times calls from host memory to host memory.

Each method has a process of its own, for its start-up time and memory. They take turns, so that a busy
machine slows them alike.
"""

import logging
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from multiprocessing import get_context

from surgical_perception.benchmarks.clip import Pair, read_loop
from surgical_perception.benchmarks.measurement import (
    COMPILING_FAILED,
    Measurement,
    Trial,
    peak_memory_mb,
    summary_ms,
)
from surgical_perception.benchmarks.methods import Method, build_method, methods_of
from surgical_perception.errors import UserError
from surgical_perception.runtime.memory import reuse_freed_memory

_ROUNDS = 3
_WARM_UP_CALLS, _CALLS_UNTIL_COMPILING = 2, 8

# In a method's process.
_method: Method
_pairs: Iterator[Pair]


def time_in_python(job: str, trial: Trial) -> list[Measurement]:
    with ExitStack() as stack:
        processes, start_ups_s = {}, {}
        for name in methods_of(job, trial.compile):
            began_s = time.monotonic()
            processes[name] = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            processes[name].submit(_start, name, job, trial).result()
            start_ups_s[name] = time.monotonic() - began_s
        for warming in [process.submit(_warm_up, trial.compile) for process in processes.values()]:
            warming.result()
        times_s: dict[str, list[float]] = {name: [] for name in processes}
        for _ in range(_ROUNDS):
            for name, process in processes.items():
                times_s[name] += process.submit(_time_calls, trial.seconds / _ROUNDS).result()
        pids = {name: process.submit(os.getpid).result() for name, process in processes.items()}
        return [
            Measurement(name, *summary_ms(times_s[name]), start_ups_s[name], peak_memory_mb(pid))
            for name, pid in pids.items()
        ]


def _start(name: str, job: str, trial: Trial) -> None:
    global _method, _pairs
    logging.disable(logging.WARNING)  # An instrument lies across the outline.
    reuse_freed_memory()  # For the peers too, as the commands and the nodes do it.
    rig, pairs = read_loop(trial.clip)
    _method, _pairs = build_method(name, job, trial, rig), cycle(pairs)
    _method.run(*next(_pairs))


def _warm_up(compiles: bool) -> None:
    for _ in range(_CALLS_UNTIL_COMPILING if compiles else _WARM_UP_CALLS):
        _method.run(*next(_pairs))
    if _method.runner:
        _method.runner.wait_until_compiled()
        if _method.runner.compiling == "failed":
            raise UserError(COMPILING_FAILED)


def _time_calls(seconds: float) -> list[float]:
    _method.run(*next(_pairs))  # The others' turns have emptied the caches.
    times_s: list[float] = []
    end_s = time.perf_counter() + seconds
    while (began_s := time.perf_counter()) < end_s or not times_s:
        _method.run(*next(_pairs))
        times_s.append(time.perf_counter() - began_s)
    return times_s
