"""The real nodes and the pass-through ones, in turn behind a camera that is already running."""

import sys
import time

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray

from surgical_perception.benchmarks import stand_ins
from surgical_perception.benchmarks.clip import read_outline
from surgical_perception.benchmarks.jobs import JOBS
from surgical_perception.benchmarks.measurement import (
    COMPILING_FAILED,
    Measurement,
    Trial,
    peak_memory_mb,
    summary_ms,
)
from surgical_perception.errors import UserError
from surgical_perception.ros.parameters import Value
from surgical_perception.ros.perception_node import PerceptionNode
from surgical_perception.ros.processes import node_command
from surgical_perception.ros.watching import Stream, Watcher, watching

_WARM_UP_FRAMES = 4
_LEAST_FRAMES = 8


def time_through_ros(name: str, trial: Trial) -> list[Measurement]:
    """Until the last of a frame's messages has come."""
    job = JOBS[name]
    mode = "stereo" if job.stereo else "mono"
    parameters: dict[str, Value] = {"mode": mode, "device": trial.device, "compile": trial.compile}
    if job.track_instruments:
        parameters["track_instruments"] = True
    with watching() as watcher:
        namespace = watcher.get_namespace()

        def stand_in(name: str) -> list[str]:
            arguments = (name, namespace, mode, trial.clip, trial.camera_hz, *job.topics)
            return [sys.executable, "-m", stand_ins.__name__, *map(str, arguments)]

        watcher.start(stand_in("camera"))
        watcher.spin_until(lambda: watcher.count_publishers("left/image_raw" if job.stereo else "image_raw"))
        *_, stream = [watcher.measure(PerceptionNode.OUTPUTS[topic].kind, topic) for topic in job.topics]

        peer = _Timed(watcher, stream, trial, stand_in("pass_through"))
        rows = [peer.for_some_seconds("pass-through")]
        watcher.stop(peer.process)

        ours = _Timed(watcher, stream, trial, node_command(job.node, namespace, parameters))
        if "anchors" in job.outputs:
            _pin_outline(watcher, stream, read_outline(trial.clip))
        if trial.compile:
            _wait_until_compiled(watcher)
            # The very first output is that of the frame that waited for the start.
            rows.append(ours.since("ours, until compiled", ours.first + 1))
        return [*rows, ours.for_some_seconds("ours, compiled" if trial.compile else "ours")]


class _Timed:
    """Starts a node, and warms it up."""

    def __init__(self, watcher: Watcher, stream: Stream, trial: Trial, command: list[str]) -> None:
        self._watcher, self._stream, self._trial = watcher, stream, trial
        began_s, self.process = time.monotonic(), watcher.start(command)
        # The last messages of the node before may still be on their way.
        watcher.spin_until(lambda: stream.arrivals_s and _sent_s(stream, -1) > began_s)
        self.first, self._start_up_s = len(stream.arrivals_s) - 1, stream.arrivals_s[-1] - began_s
        watcher.spin_until(lambda: len(stream.arrivals_s) > self.first + _WARM_UP_FRAMES)

    def for_some_seconds(self, method: str) -> Measurement:
        first, end_s = len(self._stream.arrivals_s), time.monotonic() + self._trial.seconds
        self._watcher.spin_until(lambda: time.monotonic() > end_s)
        return self.since(method, first)

    def since(self, method: str, first: int) -> Measurement:
        """Drops count against the camera's nominal rate, so a frame that it sent too late is one too."""
        stream = self._stream
        self._watcher.spin_until(lambda: len(stream.arrivals_s) >= first + _LEAST_FRAMES)
        latencies_s = stream.latencies_s[first:]
        periods = round((_sent_s(stream, -1) - _sent_s(stream, first)) * self._trial.camera_hz)
        dropped = max(0.0, 1 - (len(latencies_s) - 1) / periods)
        peak_mb = peak_memory_mb(self.process.pid)
        return Measurement(method, *summary_ms(latencies_s), self._start_up_s, peak_mb, dropped)


def _sent_s(stream: Stream, index: int) -> float:
    """When the camera sent that output's frame."""
    return stream.arrivals_s[index] - stream.latencies_s[index]


def _pin_outline(watcher: Watcher, anchors: Stream, pixels: np.ndarray) -> None:
    watcher.pin_outline(pixels)
    watcher.spin_until(lambda: anchors.latest.width == len(pixels))


def _wait_until_compiled(watcher: Watcher) -> None:
    done = set()

    def note(report: DiagnosticArray) -> None:
        for status in report.status:
            state = {entry.key: entry.value for entry in status.values}.get("compiling")
            if state == "failed":
                raise UserError(COMPILING_FAILED)
            if state == "done":
                done.add(status.name)

    watcher.create_subscription(DiagnosticArray, "/diagnostics", note, 10)
    watcher.spin_until(lambda: done)
