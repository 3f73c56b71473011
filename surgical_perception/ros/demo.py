"""Runs the replay, depth and feature nodes as processes of their own, and measures them as a subscriber."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from numpy.typing import NDArray
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image, PointCloud2

from surgical_perception.errors import UserError
from surgical_perception.ros import feature_node
from surgical_perception.ros.depth_node import METRIC, RELATIVE
from surgical_perception.ros.parameters import Value
from surgical_perception.ros.process_tuning import tune_process
from surgical_perception.ros.processes import confine_to_loopback, node_command, running
from surgical_perception.sources.image_decoding import depth_from_message, rgb_from_message, stamp_ns_of

_PATIENCE_S = 600  # the first run downloads the backbone


@dataclass
class Stream:
    """What came from one node."""

    topic: str = ""
    arrivals_s: list[float] = field(default_factory=list)
    latencies_s: list[float] = field(default_factory=list)  # from the camera's stamp to the callback
    latest: Any = None

    @property
    def rate_hz(self) -> float:
        return (len(self.arrivals_s) - 1) / (self.arrivals_s[-1] - self.arrivals_s[0])


@dataclass(frozen=True)
class DemoResult:
    depth_stream: Stream
    feature_stream: Stream
    image: NDArray[np.uint8]
    depth: NDArray[np.float32]
    tracks: NDArray[np.uint8]  # drawn on their image


class _Watcher(Node):
    def __init__(self, namespace: str) -> None:
        super().__init__("demo", namespace=namespace)
        self.depth, self.features = Stream(), Stream()
        self._color: Image | None = None
        self._tracks: Image | None = None
        for prefix in (METRIC, RELATIVE):
            self._measure(Image, f"{prefix}image", self.depth)
            self.create_subscription(Image, f"{prefix}color", partial(setattr, self, "_color"), 5)
        self._measure(PointCloud2, feature_node.MATCHES, self.features)
        self.create_subscription(Image, feature_node.PREVIEW, partial(setattr, self, "_tracks"), 5)

    def _measure(self, message_type: Any, topic: str, stream: Stream) -> None:
        def note(message: Any) -> None:
            stream.topic, stream.latest = topic, message
            stream.arrivals_s.append(time.monotonic())
            stream.latencies_s.append(
                (self.get_clock().now().nanoseconds - stamp_ns_of(message.header)) / 1e9
            )

        self.create_subscription(message_type, topic, note, 5)

    def result(self, frames: int) -> DemoResult | None:
        depth, color = self.depth.latest, self._color
        enough = len(self.depth.arrivals_s) >= frames and len(self.features.arrivals_s) >= 2
        if not (enough and self._tracks and color and color.header == depth.header):
            return None
        pictures = rgb_from_message(color), depth_from_message(depth), rgb_from_message(self._tracks)
        return DemoResult(self.depth, self.features, *pictures)


def run_demo(
    parameters: Mapping[str, Mapping[str, Value]], frames: int, on_progress: Callable[[int], None]
) -> DemoResult:
    """`parameters` are by node. Ends after `frames` depth images, which must be two or more."""
    confine_to_loopback()
    tune_process()
    namespace = f"/demo_{os.getpid()}"
    nodes = {
        **parameters,
        "replay_node": {**parameters["replay_node"], "wait_for": "depth_node,feature_node"},
    }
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
        while not (result := watcher.result(frames)):
            rclpy.spin_once(watcher, timeout_sec=0.1)
            on_progress(len(watcher.depth.arrivals_s))
            heard_s = min(
                (stream.arrivals_s or [started_s])[-1] for stream in (watcher.depth, watcher.features)
            )
            _check_nodes(processes, log, heard_s)
    return result


def _check_nodes(processes: list[subprocess.Popen[Any]], log: Path, heard_s: float) -> None:
    ended = any(process.poll() is not None for process in processes)
    text = log.read_text(errors="replace") if ended or time.monotonic() > heard_s + 1 else ""
    if not ended and "[ERROR]" not in text and time.monotonic() < heard_s + _PATIENCE_S:
        return
    for line in text.splitlines():
        if cause := line.partition("_node: error: ")[2]:
            raise UserError(cause)
    raise UserError(f"no depth or no features came; the nodes said:\n{text.rstrip()}")
