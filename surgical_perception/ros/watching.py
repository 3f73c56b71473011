"""Runs nodes as processes on this machine alone, and measures them as their subscriber."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from geometry_msgs.msg import PolygonStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import get_rmw_implementation_identifier

from surgical_perception.errors import UserError
from surgical_perception.ros.anchor_input import ADD_OUTLINE
from surgical_perception.ros.geometry_messages import outline_message
from surgical_perception.ros.process_tuning import tune_process
from surgical_perception.ros.processes import confine_to_loopback, end, require_router, running
from surgical_perception.sources.image_decoding import stamp_ns_of

_PATIENCE_S = 600  # the first run downloads the backbone
_DISCOVERY_PATIENCE_S = 60  # a node shows itself before it loads or downloads anything


@dataclass
class Stream:
    """What came from one node."""

    topic: str = ""
    arrivals_s: list[float] = field(default_factory=list)
    latencies_s: list[float] = field(default_factory=list)  # from the camera's stamp to the callback
    latest: Any = None

    @property
    def rate_hz(self) -> float:
        """Over the later half, since the rendered scene is slow until it has looped once."""
        later_s = self.arrivals_s[len(self.arrivals_s) // 2 - 1 :]
        return (len(later_s) - 1) / (later_s[-1] - later_s[0])


class Watcher(Node):
    def __init__(self, stack: ExitStack) -> None:
        super().__init__("watcher", namespace=f"/watched_{os.getpid()}")
        self._stack = stack
        stack.callback(self.destroy_node)
        self._log = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "nodes.log"
        self._output = stack.enter_context(self._log.open("w"))
        self._processes: list[subprocess.Popen[Any]] = []
        self._streams: list[Stream] = []
        self._found_a_node = False
        self._spinner = SingleThreadedExecutor()
        self._spinner.add_node(self)

    def start(self, command: Sequence[str]) -> subprocess.Popen[Any]:
        process = self._stack.enter_context(running(command, stdout=self._output, stderr=self._output))
        self._processes.append(process)
        return process

    def stop(self, process: subprocess.Popen[Any]) -> None:
        self._processes.remove(process)
        end(process)

    def pin_outline(self, pixels: np.ndarray) -> None:
        outlines = self.create_publisher(PolygonStamped, ADD_OUTLINE, 1)
        self.spin_until(outlines.get_subscription_count)
        outlines.publish(outline_message(pixels))

    def measure(self, message_type: Any, *topics: str, is_optional: bool = False) -> Stream:
        """Of which only one is expected to be published."""
        stream = Stream()

        def note(topic: str, message: Any) -> None:
            stream.latencies_s.append((time.time_ns() - stamp_ns_of(message.header)) / 1e9)
            stream.arrivals_s.append(time.monotonic())
            stream.topic, stream.latest = topic, message

        for topic in topics:
            self.create_subscription(message_type, topic, partial(note, topic), 5)
        if not is_optional:
            self._streams.append(stream)
        return stream

    def spin_until(self, condition: Callable[[], object]) -> None:
        """Raises UserError if a node ends, or says why a stream is silent."""
        started_s = time.monotonic()
        while not condition():
            self._spinner.spin_once(timeout_sec=0.1)
            last_arrivals_s = ((stream.arrivals_s or [started_s])[-1] for stream in self._streams)
            self._check_nodes(time.monotonic() - min(last_arrivals_s, default=started_s))
            self._check_discovery(time.monotonic() - started_s)

    def _check_discovery(self, waited_s: float) -> None:
        if self._found_a_node:
            return
        namespaces = [namespace for _, namespace in self.get_node_names_and_namespaces()]
        self._found_a_node = namespaces.count(self.get_namespace()) > 1
        if not self._found_a_node and waited_s > _DISCOVERY_PATIENCE_S:
            raise UserError(
                f"the nodes run, but {get_rmw_implementation_identifier()} found none in {waited_s:.0f} s; "
                "start its router if it needs one, and let its settings and the firewall allow loopback"
            )

    def _check_nodes(self, silent_s: float) -> None:
        ended = any(process.poll() is not None for process in self._processes)
        text = self._log.read_text(errors="replace") if ended or silent_s > 1 else ""
        if not ended and "[ERROR]" not in text and silent_s < _PATIENCE_S:
            return
        for line in text.splitlines():
            if cause := line.partition("_node: error: ")[2]:
                raise UserError(cause)
        raise UserError(f"no depth or no features came; the nodes said:\n{text.rstrip()}")


@contextmanager
def watching() -> Iterator[Watcher]:
    """At the end, it stops the processes that it started and restores the environment."""
    with ExitStack() as stack:
        before = dict(os.environ)
        stack.callback(os.environ.update, before)
        stack.callback(os.environ.clear)
        require_router(get_rmw_implementation_identifier())
        confine_to_loopback()
        tune_process()
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        yield Watcher(stack)
