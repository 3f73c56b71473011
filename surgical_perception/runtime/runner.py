"""Runs any module fast: low precision everywhere, and captured and compiled graphs on a GPU."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import torch
from torch import nn

from surgical_perception.runtime import cuda
from surgical_perception.runtime.cpu import pack_layers
from surgical_perception.runtime.cuda import is_fatal
from surgical_perception.runtime.device import fast_dtype
from surgical_perception.runtime.graph_cache import GraphCache
from surgical_perception.runtime.step import Key, Result, Step
from surgical_perception.runtime.transfer import Downloader, as_tensors
from surgical_perception.runtime.trees import Flat, flatten, memory_of

__all__ = ["Runner", "is_fatal"]

_NOTHING = flatten(None)


class Runner:
    """Takes over `module`, whose `forward(plan, inputs, state)` returns `(outputs, state)`.

    `plan` holds the static choices and is hashable. `inputs` and `outputs` are NamedTuples of tensors and
    None. `state` is None at first, and then what the module returned last. One thread at a time may call it.
    """

    def __init__(self, module: nn.Module, device: torch.device, compile: bool = False) -> None:
        self.device = device
        module.eval().requires_grad_(False).to(device)
        # Autocast would otherwise convert these weights again for every frame.
        for layer in module.modules():
            if isinstance(layer, nn.Linear):
                layer.to(fast_dtype(device))
            elif isinstance(layer, nn.Conv2d):
                layer.to(fast_dtype(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._graphs = GraphCache(compile) if cuda.can_capture(device) else None
        if not self._graphs:
            pack_layers(module)
        self._module: nn.Module | None = module
        self._weights_memory = memory_of([*module.parameters(), *module.buffers()])
        self._downloader = Downloader(device)
        self._state = _NOTHING

    def __call__(self, plan: Hashable, inputs: Any, download: Iterable[str]) -> dict[str, np.ndarray]:
        """The outputs named in `download` that are not None, as arrays that are the caller's to keep.

        Arrays in `inputs` are uploaded. A tensor there is a constant: to change it, pass another object.
        """
        state = self._state
        self._state = _NOTHING  # So that a call that raises leaves nothing behind.
        given = as_tensors(inputs)
        step = self._step(plan, given, state)
        with cuda.using(self.device):
            if self._graphs:
                outputs, state = self._graphs.run(step, given, state)
                in_use = None
            else:
                outputs, state = _run_on_cpu(step, given, state)
                in_use = self._weights_memory | memory_of(state.tensors)
            arrays = self._downloader(_named(outputs, download), in_use)
        self._state = state
        return arrays

    def reset(self) -> None:
        """Forgets the state."""
        self._state = _NOTHING

    def prepare(self, plan: Hashable, inputs: Any) -> None:
        """Does now what would stall later frames of this plan and size. The state stays as it is."""
        if not self._graphs:
            return
        given = as_tensors(inputs)
        with cuda.using(self.device):
            for state in (_NOTHING, self._state):  # The first is what follows a reset.
                outputs = self._graphs.prepare(self._step(plan, given, state), given, state)
            self._downloader.reserve(outputs.tensors)

    @property
    def compiling(self) -> str:
        """off, running, or for the latest plan and size: waiting (for frames), done or failed."""
        return self._graphs.compiling if self._graphs else "off"

    def wait_until_compiled(self) -> None:
        """Blocks until the compilations that have begun are in use."""
        if self._graphs:
            self._graphs.wait_until_compiled()

    def close(self) -> None:
        """Stops compiling, and frees the device. It may be called again, and after a fatal error."""
        if self._graphs:
            self._graphs.close()
        self._module = None
        self._state = _NOTHING
        cuda.release_memory(self.device)

    def _step(self, plan: Hashable, inputs: Flat, state: Flat) -> Step:
        if self._module is None:
            raise RuntimeError("the runner is closed")
        return Step(self._module, self.device, Key(plan, inputs.layout, state.layout))


def _run_on_cpu(step: Step, inputs: Flat, state: Flat) -> Result:
    # The module reads the caller's arrays in place, and the caller may write to them afterwards.
    borrowed = memory_of(inputs.tensors)
    return Result(*(part.apart_from(borrowed) for part in step(inputs.tensors, state.tensors)))


def _named(outputs: Flat, names: Iterable[str]) -> dict[str, torch.Tensor]:
    tree = outputs.tree()
    return {name: tensor for name in names if (tensor := getattr(tree, name)) is not None}
