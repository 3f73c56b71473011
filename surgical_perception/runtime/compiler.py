"""Compiles a step in a process of its own, and loads the result.

In a thread, torch.compile would hold frames up with the interpreter's lock for half a minute at each start.
"""

import importlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from surgical_perception.runtime.compile_cache import (
    cache_bytecode,
    compiled_file,
    remove_least_recently_used,
    require_private,
    use_private_caches,
)
from surgical_perception.runtime.fingerprint import fingerprint
from surgical_perception.runtime.step import Step

Compiled = Callable[[list[Tensor], list[Tensor]], list[Tensor]]

_INDUCTOR_OPTIONS: dict[str, Any] = {}  # Changes to its defaults, which are part of a file's name.
_LOADER_MODULES = (
    "torch._functorch._aot_autograd.autograd_cache",
    "torch._inductor.async_compile",
    "torch._inductor.compile_fx",
    "torch._inductor.runtime.triton_heuristics",
    "torch._inductor.select_algorithm",
    "torch._inductor.standalone_compile",
)
_LOADING = threading.Lock()


class Stopped(Exception):
    """The result is no longer wanted."""


def import_loader() -> None:
    """Importing holds the interpreter's lock for long stretches, so it is done before frames come."""
    for name in _LOADER_MODULES:
        with suppress(Exception):  # If it matters, loading fails too and says why.
            importlib.import_module(name)


def file_for(step: Step, inputs: list[Tensor], state: list[Tensor]) -> Path:
    return compiled_file(fingerprint(step, inputs, state, _INDUCTOR_OPTIONS))


def compile_apart(
    file: Path, step: Step, inputs: list[Tensor], state: list[Tensor], stopping: threading.Event
) -> None:
    """Writes `file` for `load_compiled`, or raises `Stopped` soon after `stopping` is set."""
    with tempfile.TemporaryFile() as job, tempfile.TemporaryFile() as errors:
        torch.save((step, inputs, state, _INDUCTOR_OPTIONS), job)
        job.seek(0)
        # In its own session, so that Ctrl-C reaches only this process. It ends when its input closes.
        with subprocess.Popen(
            [sys.executable, "-m", __name__, str(file), str(job.fileno())],
            stdin=subprocess.PIPE,
            stderr=errors,
            pass_fds=[job.fileno()],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
            umask=0o077,
        ) as child:
            while child.poll() is None:
                if stopping.wait(0.1):
                    os.killpg(child.pid, signal.SIGKILL)  # With its workers.
                    raise Stopped
        if child.returncode:
            errors.seek(0)
            said = errors.read().decode(errors="replace").strip()[-1000:]
            raise RuntimeError(said or f"the compiler ended with status {child.returncode}")
    remove_least_recently_used(file.parent)


def load_compiled(file: Path, step: Step) -> Compiled:
    """A function of the inputs and the state, which returns the outputs followed by the new state."""
    use_private_caches()
    cache_bytecode()
    require_private(file, "XDG_CACHE_HOME")

    from torch._inductor import CompiledArtifact, config

    try:
        # With more threads it starts a pool of processes, which has nothing to do.
        with _LOADING, config.patch(compile_threads=1):
            artifact = CompiledArtifact.load(path=str(file))
    except Exception:
        file.unlink(missing_ok=True)  # So that the next start compiles again.
        raise
    with suppress(OSError):
        os.utime(file)  # The least recently used go first.
    weights = list(step.weights.values())
    return lambda inputs, state: list(artifact(*weights, *inputs, *state))


def _compile_job(file: str, job_descriptor: str) -> None:
    def end_with_the_parent() -> None:
        os.read(0, 1)
        os.killpg(os.getpid(), signal.SIGKILL)

    os.nice(19)
    threading.Thread(target=end_with_the_parent, daemon=True).start()
    with open(int(job_descriptor), "rb") as job:  # The parent wrote this pickle; it is not a user's file.
        step, inputs, state, options = torch.load(job, weights_only=False)
    use_private_caches()
    cache_bytecode()

    from torch._inductor import config, standalone_compile
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.nn.utils.stateless import _reparametrize_module

    names = list(step.weights)

    def flat(*tensors: Tensor) -> list[Tensor]:
        weights, rest = dict(zip(names, tensors, strict=False)), list(tensors[len(names) :])
        with _reparametrize_module(step.module, weights, tie_weights=True):
            return step(rest[: len(inputs)], rest[len(inputs) :]).tensors

    tensors = [x.detach() for x in (*step.weights.values(), *inputs, *state)]
    with config.patch(options):
        graph = make_fx(flat, tracing_mode="fake")(*tensors)
        artifact = standalone_compile(graph, tensors, dynamic_shapes="from_example_inputs")
        artifact(*tensors)  # The first call tunes the kernels, and leaves its choices in torch's cache.
        artifact.save(path=file)


if __name__ == "__main__":
    _compile_job(*sys.argv[1:])
