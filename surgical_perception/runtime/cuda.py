"""The runner's GPU half: captured graphs, pinned buffers, and compilation in the background."""

import logging
import threading
import weakref

import numpy as np
import torch
from torch import Tensor, nn

from surgical_perception.runtime.compiler import Inputs, compile_apart, load_compiled
from surgical_perception.runtime.device import Forward, in_low_precision

_CALLS_BEFORE_COMPILING = 5  # A size that occurs only once is not worth it.
_MAX_GRAPHS = 4
_MAX_PINNED_RESULTS = 24
# Warming up synchronises the whole device, which would spoil a capture in another thread.
_CAPTURING = threading.Lock()


class _Graph:
    """`forward` for one set of input shapes, on buffers of its own."""

    def __init__(self, forward: Forward, examples: Inputs, kept: int, device: torch.device) -> None:
        self.forward = forward
        self.calls = 0
        self.inputs = [None if x is None else x.to(device, copy=True) for x in examples]
        self._kept, self._device = kept, device
        self.captured: tuple[torch.cuda.CUDAGraph, tuple[Tensor, ...]] | None = None

    def capture(self, forward: Forward) -> None:
        stream = torch.cuda.Stream(self._device)
        stream.wait_stream(torch.cuda.current_stream(stream.device))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream):
            for _ in range(2):  # Libraries choose kernels and allocate on their first calls.
                forward(*self.inputs)
            # On a stream that ran nothing yet, cuBLAS's workspace goes into the graph's own memory.
            # A shared one is freed under the graph as soon as any code uses torch.compile's graphs.
            unused = torch.cuda.Stream(stream.device, priority=-1)
            with torch.cuda.graph(graph, stream=unused, capture_error_mode="thread_local"):
                outputs = self._feed_back(forward(*self.inputs))
        self._owner = forward  # The graph points to its kernels, but does not keep them loaded.
        self.captured = graph, outputs

    def _feed_back(self, outputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """State that the next call will pass in again is moved there inside the graph, where it is free."""
        split = len(outputs) - self._kept
        buffers = [x for x in self.inputs[max(len(self.inputs) - self._kept, 0) :] if x is not None]
        if not buffers or [x.shape for x in buffers] != [x.shape for x in outputs[split:]]:
            return outputs
        torch._foreach_copy_(buffers, list(outputs[split:]))
        return *outputs[:split], *buffers

    def run(self, inputs: Inputs) -> tuple[Tensor, ...]:
        # The driver uploads through pinned buffers of its own, faster than one thread can fill ours.
        for value, buffer in zip(inputs, self.inputs, strict=True):
            if buffer is not None and value is not None and value is not buffer:
                buffer.copy_(value, non_blocking=True)
        # Held here, because the compiler's thread may replace it while it runs.
        self._running = self.captured
        if self._running is None:
            return self.forward(*self.inputs)
        self._running[0].replay()
        return self._running[1]


class GraphCache:
    def __init__(self, module: nn.Module, compile: bool, kept: int, device: torch.device) -> None:
        self._module, self._compile, self._kept, self._device = module, compile, kept, device
        self._forward = in_low_precision(module, device)
        self._graphs: dict[tuple[torch.Size | None, ...], _Graph] = {}
        self._threads: list[threading.Thread] = []
        self._outcome = "done"
        self._pinned_results: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()

    def run(self, inputs: Inputs) -> tuple[list[np.ndarray], list[Tensor]]:
        with torch.cuda.device(self._device):
            outputs = self._graph_for(inputs).run(inputs)
            split = len(outputs) - self._kept
            arrays = [self._download(x) for x in outputs[:split]]
            torch.cuda.current_stream().synchronize()
        return arrays, list(outputs[split:])

    @property
    def compiling(self) -> str:
        if not self._threads:
            return "waiting" if self._compile else "off"
        return "running" if any(thread.is_alive() for thread in self._threads) else self._outcome

    def wait_until_compiled(self) -> None:
        for thread in self._threads:
            thread.join()

    def _graph_for(self, inputs: Inputs) -> _Graph:
        key = tuple(None if x is None else x.shape for x in inputs)
        graph = self._graphs.pop(key, None) or _Graph(self._forward, inputs, self._kept, self._device)
        self._graphs[key] = graph
        if len(self._graphs) > _MAX_GRAPHS:
            del self._graphs[next(iter(self._graphs))]
        # While another thread holds the lock, frames run uncaptured rather than wait.
        if graph.captured is None and _CAPTURING.acquire(blocking=False):
            try:
                graph.capture(self._forward)
            finally:
                _CAPTURING.release()
        graph.calls += graph.captured is not None
        if self._compile and graph.calls == _CALLS_BEFORE_COMPILING and len(self._threads) < _MAX_GRAPHS:
            self._threads.append(threading.Thread(target=self._compile_and_capture, args=(graph,)))
            self._threads[-1].start()
        return graph

    def _download(self, tensor: Tensor) -> np.ndarray:
        # A result lives in the pinned block that it arrived in, which torch reuses once the result is
        # dropped. Pinned memory is scarce, so a caller that hoards results gets ordinary memory.
        pinned = len(self._pinned_results) < _MAX_PINNED_RESULTS
        host = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=pinned)
        array = host.copy_(tensor, non_blocking=pinned).numpy()
        if pinned:
            self._pinned_results[id(array)] = array
        return array

    def _compile_and_capture(self, graph: _Graph) -> None:
        try:
            compiled = load_compiled(compile_apart(self._module, graph.inputs, self._device), self._module)
            with _CAPTURING:
                graph.capture(compiled)
        except Exception as error:  # Triton needs a C compiler, for one.
            self._outcome = "failed"
            logging.getLogger(__name__).warning("running uncompiled, since compiling failed: %s", error)
