"""Makes the compiled graph of a step that keeps its state's layout, while frames go on."""

import atexit
import logging
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import Tensor

from surgical_perception.runtime import compiler, cuda
from surgical_perception.runtime.graph import Graph
from surgical_perception.runtime.step import Result, Step
from surgical_perception.runtime.trees import Flat

_ONE_AT_A_TIME = threading.Lock()  # Each compiling process takes gigabytes.
_STARTED: "weakref.WeakSet[Compilation]" = weakref.WeakSet()


class Compilation:
    """`graph` appears once `status` has gone from running to done. Otherwise it ends as failed or stopped."""

    def __init__(self, step: Step, inputs: Flat, state: Flat, example: Result, load_now: bool) -> None:
        """With `load_now`, code that is in the cache is loaded before this returns."""
        self.status = "running"
        self.graph: Graph | None = None
        self._outputs_layout, self._output_count = example.outputs.layout, len(example.outputs.tensors)
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        with self._noting_failure():
            graph = Graph(inputs, state, step.device)
            file = compiler.file_for(step, graph.inputs, graph.state.tensors)
            cuda.wait(step.device)
            if load_now and file.exists():
                self._load(step, graph, file)
                return
            # A daemon, because Python waits for other threads before it calls `_stop_all`.
            thread = threading.Thread(target=self._run, args=(step, graph, file), name="compile", daemon=True)
            thread.start()
            self._thread = thread
            _STARTED.add(self)

    def stop(self) -> None:
        self._stopping.set()

    def join(self) -> None:
        if self._thread:
            self._thread.join()

    def _run(self, step: Step, graph: Graph, file: Path) -> None:
        with self._noting_failure(), cuda.using(step.device), cuda.beside_frames(step.device):
            if not file.exists():
                with self._turn():
                    compiler.compile_apart(file, step, graph.inputs, graph.state.tensors, self._stopping)
            self._load(step, graph, file)

    def _load(self, step: Step, graph: Graph, file: Path) -> None:
        self._raise_if_stopping()
        compiled = compiler.load_compiled(file, step)
        self._raise_if_stopping()
        layout, count = self._outputs_layout, self._output_count

        def function(inputs: list[Tensor], state: list[Tensor]) -> Result:
            tensors = compiled(inputs, state)
            return Result(Flat(layout, tensors[:count]), Flat(step.key.state, tensors[count:]))

        graph.capture(function)
        self.graph, self.status = graph, "done"

    @contextmanager
    def _turn(self) -> Iterator[None]:
        while not _ONE_AT_A_TIME.acquire(timeout=0.1):
            self._raise_if_stopping()
        try:
            yield
        finally:
            _ONE_AT_A_TIME.release()

    def _raise_if_stopping(self) -> None:
        if self._stopping.is_set():
            raise compiler.Stopped

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except compiler.Stopped:
            self.status = "stopped"
        except Exception as error:  # For example, Triton finds no C compiler.
            logging.getLogger(__name__).warning("running uncompiled, since compiling failed: %s", error)
            self.status = "failed"


@atexit.register
def _stop_all() -> None:
    """A daemon thread that is inside torch when Python ends aborts the process."""
    for compilation in list(_STARTED):
        compilation.stop()
    for compilation in list(_STARTED):
        compilation.join()
