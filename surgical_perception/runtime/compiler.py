"""Compiles a module for one set of inputs in a process of its own, and keeps the result on disk.

In a thread, torch.compile would hold frames up with the interpreter's lock for half a minute at each start.
"""

import hashlib
import io
import os
import stat
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from surgical_perception.errors import UserError
from surgical_perception.runtime.device import Forward, describe_device, in_low_precision

Inputs = Sequence[Tensor | None]

_MAX_FILES = 8  # Of up to 170 MB each.


def compile_apart(module: nn.Module, examples: Inputs, device: torch.device) -> Path:
    """The file for `load_compiled`. Weights are inputs of the compiled code, so all share one file."""
    folder = _use_private_caches()
    file = folder / f"{_fingerprint(module, examples, device)}.compiled"
    if not file.exists():
        job = io.BytesIO()
        torch.save((module, examples, device), job)
        command = [sys.executable, "-m", __name__, str(file), str(job.tell())]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        pipe = subprocess.PIPE
        # In its own session, so that Ctrl-C reaches only this process. It ends when its input closes.
        with subprocess.Popen(
            command, stdin=pipe, stderr=pipe, env=environment, start_new_session=True, umask=0o077
        ) as child:
            assert child.stdin and child.stderr
            child.stdin.write(job.getbuffer())
            child.stdin.flush()
            said = child.stderr.read().decode(errors="replace")
        if child.returncode:
            raise RuntimeError(said.strip()[-1000:])
        for stale in sorted(folder.glob("*.compiled"), key=os.path.getmtime)[:-_MAX_FILES]:
            stale.unlink(missing_ok=True)
    return file


def load_compiled(file: Path, module: nn.Module) -> Forward:
    _use_private_caches()
    _require_private(file, "XDG_CACHE_HOME")

    from torch._inductor import CompiledArtifact

    try:
        artifact = CompiledArtifact.load(path=str(file))
    except Exception:
        file.unlink(missing_ok=True)  # So that the next start compiles again.
        raise
    with suppress(OSError):
        os.utime(file)  # The least recently used go first.
    weights = list(_weights(module).values())
    return lambda *inputs: tuple(artifact(*weights, *(x for x in inputs if x is not None)))


def _use_private_caches() -> Path:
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
    _require_private(folder, variable)
    return folder.resolve()


def _require_private(path: Path, variable: str) -> None:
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


def _weights(module: nn.Module) -> dict[str, Tensor]:
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


def _fingerprint(module: nn.Module, examples: Inputs, device: torch.device) -> str:
    """Of all that the compiled code depends on. A module's settings must be public attributes."""
    parts = [(type(x), {k: v for k, v in vars(x).items() if k[0] != "_"}) for x in module.modules()]
    layouts = [
        x if x is None else (x.shape, x.stride(), x.dtype) for x in (*_weights(module).values(), *examples)
    ]
    digest = hashlib.sha256(
        repr((torch.__version__, device, describe_device(device), parts, layouts)).encode()
    )
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]


def _compile_job(file: str, job_bytes: str) -> None:
    def end_with_the_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    os.nice(19)
    # The parent wrote this pickle; it is not a user's file.
    job = io.BytesIO(sys.stdin.buffer.read(int(job_bytes)))
    threading.Thread(target=end_with_the_parent, daemon=True).start()
    module, examples, device = torch.load(job, weights_only=False)
    weights = _weights(module)
    _use_private_caches()

    def flat(*tensors: Tensor) -> Any:
        given = iter(tensors)
        state = {name: next(given) for name in weights}
        inputs = tuple(None if x is None else next(given) for x in examples)
        return torch.func.functional_call(module, state, inputs)

    from torch._inductor import standalone_compile
    from torch.fx.experimental.proxy_tensor import make_fx

    tensors = [x.detach() for x in (*weights.values(), *examples) if x is not None]
    graph = make_fx(in_low_precision(flat, device), tracing_mode="fake")(*tensors)
    artifact = standalone_compile(graph, tensors, dynamic_shapes="from_example_inputs")
    artifact(*tensors)  # The first call tunes the kernels, and leaves its choices in torch's cache.
    artifact.save(path=file)


if __name__ == "__main__":
    _compile_job(*sys.argv[1:])
