"""Decides for each call whether it runs eagerly, as a captured graph or as a compiled one."""

import itertools
import logging
from dataclasses import dataclass, replace

from surgical_perception.runtime import compiler, cuda
from surgical_perception.runtime.compilation import Compilation
from surgical_perception.runtime.graph import Graph
from surgical_perception.runtime.step import Key, Result, Step
from surgical_perception.runtime.trees import Flat

CALLS_BEFORE_CAPTURE = 5  # In a row. A capture costs as much as several eager calls.
MAX_GRAPHS = 8
_MAX_CALLS_TO_SETTLE = 4


@dataclass
class _Entry:
    graph: Graph
    last_used: int
    compilation: Compilation | None = None

    def fastest_graph(self) -> Graph:
        if self.compilation and self.compilation.graph:
            self.graph = self.compilation.graph
        return self.graph


class GraphCache:
    def __init__(self, compile: bool) -> None:
        self._compile = compile
        self._entries: dict[Key, _Entry] = {}
        self._uncapturable: set[Key] = set()
        self._uncompilable: set[Key] = set()
        self._abandoned: list[Compilation] = []
        self._latest: Key | None = None
        self._calls_in_a_row = 0
        self._clock = itertools.count()
        if compile:
            compiler.import_loader()

    def run(self, step: Step, inputs: Flat, state: Flat) -> Result:
        self._calls_in_a_row = self._calls_in_a_row + 1 if step.key == self._latest else 1
        self._latest = step.key
        entry = self._look_up(step.key)
        due = not entry and self._calls_in_a_row >= CALLS_BEFORE_CAPTURE
        # While another thread captures, frames run eagerly rather than wait.
        if due and cuda.CAPTURING.acquire(blocking=False):
            try:
                entry = self._capture(step, inputs, state, load_now=False)
            finally:
                cuda.CAPTURING.release()
        return entry.fastest_graph().run(inputs, state) if entry else _run_eagerly(step, inputs, state)

    def prepare(self, step: Step, inputs: Flat, state: Flat) -> Flat:
        """Captures each call from `state` until its layout settles, and returns an example of the outputs."""
        for _ in range(_MAX_CALLS_TO_SETTLE):
            if entry := self._look_up(step.key):
                outputs, next_state = entry.graph.result
            else:
                # First, so that a module's own error is raised, and not taken for a failed capture.
                outputs, next_state = _run_eagerly(step, inputs, state.clone())
                self._capture(step, inputs, state, load_now=True)
            if next_state.layout == state.layout:
                break
            step, state = replace(step, key=step.key._replace(state=next_state.layout)), next_state
        self._latest, self._calls_in_a_row = step.key, 0
        return outputs

    @property
    def compiling(self) -> str:
        if not self._compile:
            return "off"
        latest, entries = self._latest, self._entries.copy()  # Another thread may be asking.
        statuses = dict.fromkeys(self._uncapturable | self._uncompilable, "failed")
        statuses |= {key: entry.compilation.status for key, entry in entries.items() if entry.compilation}
        if "running" in statuses.values():
            return "running"
        # The state's layout is left out, so that a reset does not change the answer.
        current = [
            status
            for key, status in statuses.items()
            if latest and (key.plan, key.inputs) == (latest.plan, latest.inputs)
        ]
        return current[-1] if current else "waiting"

    def wait_until_compiled(self) -> None:
        for entry in list(self._entries.values()):
            if entry.compilation:
                entry.compilation.join()

    def close(self) -> None:
        for key in list(self._entries):
            self._evict(key)
        while self._abandoned:
            self._abandoned.pop().join()
        self._compile = False

    def _look_up(self, key: Key) -> _Entry | None:
        if entry := self._entries.get(key):
            entry.last_used = next(self._clock)
        return entry

    def _capture(self, step: Step, inputs: Flat, state: Flat, load_now: bool) -> _Entry | None:
        if step.key in self._uncapturable:
            return None
        if len(self._entries) >= MAX_GRAPHS:
            self._evict(min(self._entries, key=lambda key: self._entries[key].last_used))
            cuda.release_memory(step.device)
        try:
            graph = Graph(inputs, state, step.device)
            graph.capture(step)
        except Exception as error:
            self._uncapturable.add(step.key)
            logging.getLogger(__name__).warning("running slowly, since capturing a graph failed: %s", error)
            return None
        entry = self._entries[step.key] = _Entry(graph, next(self._clock))
        # A call that changes the state's layout, as after a restart, is too rare to be worth compiling.
        settled = graph.result.state.layout == state.layout
        if self._compile and settled and step.key not in self._uncompilable:
            entry.compilation = Compilation(step, inputs, state, graph.result, load_now)
        return entry

    def _evict(self, key: Key) -> None:
        if compilation := self._entries.pop(key).compilation:
            if compilation.status == "failed":
                self._uncompilable.add(key)
            compilation.stop()
            self._abandoned = [x for x in (*self._abandoned, compilation) if x.status == "running"]


def _run_eagerly(step: Step, inputs: Flat, state: Flat) -> Result:
    return step([x.to(step.device, non_blocking=True, copy=x.is_cpu) for x in inputs.tensors], state.tensors)
