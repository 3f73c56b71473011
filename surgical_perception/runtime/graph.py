"""A step captured on buffers of its own."""

from collections.abc import Callable

import torch
from torch import Tensor

from surgical_perception.runtime import cuda
from surgical_perception.runtime.step import Result
from surgical_perception.runtime.trees import Flat, memory_of

Function = Callable[[list[Tensor], list[Tensor]], Result]


class Graph:
    """Graphs share no buffers, so one can be captured while another serves frames, and then replace it."""

    def __init__(self, inputs: Flat, state: Flat, device: torch.device) -> None:
        self.inputs = [x.to(device, copy=True) for x in inputs.tensors]
        self.state = state.clone()
        self._device = device
        self._memory = memory_of(self.inputs + self.state.tensors)
        self._loaded: list[Tensor | None] = [None] * len(self.inputs)

    def capture(self, function: Function) -> None:
        with cuda.CAPTURING:
            # Libraries choose kernels and allocate on a first call.
            function(self.inputs, self.state.tensors)
            self._replay, self.result = cuda.capture(lambda: self._work(function), self._device)
        self._function = function  # The graph points to its kernels, but does not keep them loaded.
        self._replay()  # The first replay uploads the graph.
        cuda.wait(self._device)

    def run(self, inputs: Flat, state: Flat) -> Result:
        """The result is valid until this graph runs again."""
        if state is not self.state:
            self._store(state)
        for index, value in enumerate(inputs.tensors):
            if value is not self._loaded[index]:
                # The driver uploads through pinned buffers of its own, faster than one thread can fill ours.
                self.inputs[index].copy_(value, non_blocking=True)
                self._loaded[index] = value if value.device == self.inputs[index].device else None
        self._replay()
        return self.result

    def _work(self, function: Function) -> Result:
        outputs, state = function(self.inputs, self.state.tensors)
        outputs = Flat(outputs.layout, [x.contiguous() for x in outputs.tensors])
        if state.layout != self.state.layout:
            return Result(outputs, state)
        # The next call's state is moved into place inside the graph, where it costs the host nothing.
        outputs = outputs.apart_from(memory_of(self.state.tensors))
        self._store(state)
        return Result(outputs, self.state)

    def _store(self, state: Flat) -> None:
        pairs = zip(self.state.tensors, state.tensors, strict=True)
        changed = [(buffer, value) for buffer, value in pairs if not buffer.is_set_to(value)]
        # A value may be a view of a buffer that is overwritten before its turn.
        values = Flat(None, [value for _, value in changed]).apart_from(self._memory).tensors
        for (buffer, _), value in zip(changed, values, strict=True):
            buffer.copy_(value)
