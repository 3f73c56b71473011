"""The real nodes and the pass-through ones, each behind a camera that is already running."""

import sys
import time
from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image, PointCloud2

from surgical_perception.benchmarks import stand_ins
from surgical_perception.benchmarks.measurement import (
    COMPILING_FAILED,
    Measurement,
    Trial,
    peak_memory_mb,
    summary_ms,
)
from surgical_perception.errors import UserError
from surgical_perception.ros.outputs import MATCHES, METRIC, RELATIVE
from surgical_perception.ros.parameters import Value
from surgical_perception.ros.processes import node_command
from surgical_perception.ros.watching import Stream, Watcher, watching

# Each job's mode, node and topics.
_JOBS = {
    "mono": ("mono", "depth_node", [f"{RELATIVE}image"]),
    "stereo": ("stereo", "depth_node", [f"{METRIC}image"]),
    "match": ("stereo", "feature_node", [MATCHES]),
    "track": ("mono", "feature_node", [MATCHES]),
    "both": ("stereo", "perception_node", [MATCHES, f"{METRIC}image"]),
    "all": ("stereo", "perception_node", [MATCHES, f"{METRIC}tissue"]),
}
_WARM_UP_FRAMES = 10


def time_through_ros(job: str, trial: Trial) -> list[Measurement]:
    """Until the last of a frame's messages has come."""
    return _time(job, trial, ours=False) + _time(job, trial, ours=True)


def _time(job: str, trial: Trial, ours: bool) -> list[Measurement]:
    mode, name, topics = _JOBS[job]
    with watching() as watcher:
        namespace = watcher.get_namespace()

        def stand_in(name: str) -> list[str]:
            arguments = (name, namespace, mode, trial.clip, trial.camera_hz, *topics)
            return [sys.executable, "-m", stand_ins.__name__, *map(str, arguments)]

        watcher.start(stand_in("camera"))
        watcher.spin_until(
            lambda: watcher.count_publishers("image_raw" if mode == "mono" else "left/image_raw")
        )
        *_, stream = [watcher.measure(PointCloud2 if topic == MATCHES else Image, topic) for topic in topics]
        parameters: dict[str, Value] = {"mode": mode, "device": trial.device, "compile": trial.compile}
        if name != "depth_node":
            parameters["track_instruments"] = job != "all"
        began_s = time.monotonic()
        node = watcher.start(node_command(name, namespace, parameters) if ours else stand_in("pass_through"))

        def measure(method: str, first: int, wait: Callable[[], None]) -> Measurement:
            wait()
            watcher.spin_until(lambda: len(stream.arrivals_s) > first + 1)
            return Measurement(
                method,
                *summary_ms(stream.latencies_s[first:]),
                stream.arrivals_s[0] - began_s,
                peak_memory_mb(node.pid),
                _dropped_share(stream, first, trial.camera_hz),
            )

        watcher.spin_until(lambda: len(stream.arrivals_s) > _WARM_UP_FRAMES)
        phases = []
        if ours and trial.compile:  # The very first output is that of the frame that waited for the start.
            phases.append(measure("ours, until compiled", 1, lambda: _wait_until_compiled(watcher)))
        method = ("ours, compiled" if trial.compile else "ours") if ours else "pass-through"
        end_s = time.monotonic() + trial.seconds
        timed = measure(
            method, len(stream.arrivals_s), lambda: watcher.spin_until(lambda: time.monotonic() > end_s)
        )
        return [*phases, timed]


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


def _dropped_share(stream: Stream, first: int, camera_hz: float) -> float:
    """Against the camera's nominal rate, so a frame that it could not send in time counts too."""
    sent_s = [stream.arrivals_s[index] - stream.latencies_s[index] for index in (first, -1)]
    return max(0.0, 1 - (len(stream.arrivals_s) - first - 1) / round((sent_s[1] - sent_s[0]) * camera_hz))
