"""Runs replay_node and depth_node as processes of their own, and measures the depth as a subscriber."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from numpy.typing import NDArray
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image

from surgical_perception.errors import UserError
from surgical_perception.ros.depth_node import METRIC, RELATIVE
from surgical_perception.ros.image_messages import depth_from_message, rgb_from_message, stamp_ns_of
from surgical_perception.ros.parameters import Value
from surgical_perception.ros.process_tuning import tune_process
from surgical_perception.ros.processes import confine_to_loopback, node_command, running

_PATIENCE_S = 600  # the first run downloads the backbone


@dataclass(frozen=True)
class DemoResult:
    topic: str
    rate_hz: float
    latencies_s: list[float]  # from the camera's stamp to this subscriber's callback
    image: NDArray[np.uint8]
    depth: NDArray[np.float32]


class _Watcher(Node):
    def __init__(self, namespace: str) -> None:
        super().__init__("demo", namespace=namespace)
        self.arrivals_s: list[float] = []
        self.latencies_s: list[float] = []
        self.pair: tuple[str, Image, Image] | None = None
        self._depth: tuple[str, Image] | None = None
        self._color: Image | None = None
        for prefix in (METRIC, RELATIVE):
            topic = f"{prefix}image"
            self.create_subscription(Image, topic, partial(self._on_depth, topic), 5)
            self.create_subscription(Image, f"{prefix}color", self._on_color, 5)

    def _on_depth(self, topic: str, depth: Image) -> None:
        self.arrivals_s.append(time.monotonic())
        self.latencies_s.append((self.get_clock().now().nanoseconds - stamp_ns_of(depth.header)) / 1e9)
        self._depth = (topic, depth)
        self._pair_up()

    def _on_color(self, color: Image) -> None:
        self._color = color
        self._pair_up()

    def _pair_up(self) -> None:
        if self._depth and self._color and self._depth[1].header == self._color.header:
            self.pair = (*self._depth, self._color)


def run_demo(
    replay_parameters: Mapping[str, Value],
    depth_parameters: Mapping[str, Value],
    frames: int,
    on_progress: Callable[[int], None],
) -> DemoResult:
    """Ends after `frames` depth images, which must be two or more."""
    confine_to_loopback()
    tune_process()
    namespace = f"/demo_{os.getpid()}"
    nodes = {"depth_node": depth_parameters, "replay_node": {**replay_parameters, "wait_for": "depth_node"}}
    with ExitStack() as stack:
        log = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "nodes.log"
        output = stack.enter_context(log.open("w"))
        processes = [
            stack.enter_context(running(node_command(name, namespace, values), stdout=output, stderr=output))
            for name, values in nodes.items()
        ]
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        watcher = _Watcher(namespace)
        stack.callback(watcher.destroy_node)
        started_s = time.monotonic()
        while len(watcher.arrivals_s) < frames or not watcher.pair:
            rclpy.spin_once(watcher, timeout_sec=0.1)
            on_progress(len(watcher.arrivals_s))
            _check_nodes(processes, log, (watcher.arrivals_s or [started_s])[-1])
    topic, depth, color = watcher.pair
    rate_hz = (len(watcher.arrivals_s) - 1) / (watcher.arrivals_s[-1] - watcher.arrivals_s[0])
    return DemoResult(topic, rate_hz, watcher.latencies_s, rgb_from_message(color), depth_from_message(depth))


def _check_nodes(processes: list[subprocess.Popen[Any]], log: Path, last_depth_s: float) -> None:
    ended = any(process.poll() is not None for process in processes)
    text = log.read_text(errors="replace") if ended or time.monotonic() > last_depth_s + 1 else ""
    if not ended and "[ERROR]" not in text and time.monotonic() < last_depth_s + _PATIENCE_S:
        return
    for line in text.splitlines():
        if cause := line.partition("_node: error: ")[2]:
            raise UserError(cause)
    raise UserError(f"no depth came; the nodes said:\n{text.rstrip()}")
