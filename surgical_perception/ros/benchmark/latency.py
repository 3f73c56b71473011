"""The real nodes and the pass-through ones, each behind a camera that is already running."""

import sys
import time
from collections.abc import Callable, Sequence

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image, PointCloud2

from surgical_perception.errors import UserError
from surgical_perception.evaluation.speed.measurement import (
    COMPILING_FAILED,
    Measurement,
    Trial,
    peak_memory_mb,
    percentiles_ms,
)
from surgical_perception.ros.benchmark import stand_ins
from surgical_perception.ros.depth_node import METRIC, RELATIVE
from surgical_perception.ros.feature_node import MATCHES
from surgical_perception.ros.processes import node_command
from surgical_perception.ros.watching import Stream, Watcher, watching

_JOBS = {
    "mono": ("mono", ["depth_node"]),
    "stereo": ("stereo", ["depth_node"]),
    "match": ("stereo", ["feature_node"]),
    "track": ("mono", ["feature_node"]),
    "both": ("stereo", ["depth_node", "feature_node"]),
}
_OUTPUTS = {
    "depth_node": (Image, f"{METRIC}image", f"{RELATIVE}image"),
    "feature_node": (PointCloud2, MATCHES),
}
_WARM_UP_FRAMES = 10  # More than a node waits for before it compiles.


def time_through_ros(job: str, trial: Trial) -> list[Sequence[Measurement]]:
    """For each of the job's nodes, the pass-through one and then ours."""
    return list(zip(*_time(job, trial, ours=False), *_time(job, trial, ours=True), strict=True))


def _time(job: str, trial: Trial, ours: bool) -> list[list[Measurement]]:
    """For each phase, a measurement of each node."""
    mode, names = _JOBS[job]
    with watching() as watcher:
        namespace = watcher.get_namespace()

        def stand_in(name: str) -> list[str]:
            arguments = (name, namespace, mode, trial.clip, trial.camera_hz)
            return [sys.executable, "-m", stand_ins.__name__, *map(str, arguments)]

        watcher.start(stand_in("camera"))
        watcher.spin_until(
            lambda: watcher.count_publishers("image_raw" if mode == "mono" else "left/image_raw")
        )
        streams = [watcher.measure(*_OUTPUTS[name]) for name in names]
        parameters = {"mode": mode, "device": trial.device, "compile": trial.compile}
        began_s = time.monotonic()
        nodes = [
            watcher.start(node_command(name, namespace, parameters) if ours else stand_in(name))  # type: ignore[arg-type]
            for name in names
        ]
        watcher.spin_until(lambda: all(len(stream.arrivals_s) > _WARM_UP_FRAMES for stream in streams))

        def measure(method: str, wait: Callable[[], None]) -> list[Measurement]:
            firsts = [len(stream.arrivals_s) for stream in streams]
            wait()
            watcher.spin_until(
                lambda: all(len(x.arrivals_s) > first + 1 for x, first in zip(streams, firsts, strict=True))
            )
            return [
                Measurement(
                    f"{name}: {method}" if len(names) > 1 else method,
                    *percentiles_ms(stream.latencies_s[first:]),
                    stream.arrivals_s[0] - began_s,
                    peak_memory_mb(node.pid),
                    _dropped_share(stream, first, trial.camera_hz),
                )
                for name, node, stream, first in zip(names, nodes, streams, firsts, strict=True)
            ]

        phases = []
        if ours and trial.compile:
            phases.append(measure("ours, compiling", lambda: _wait_until_compiled(watcher, len(names))))
        method = ("ours, compiled" if trial.compile else "ours") if ours else "pass-through"
        end_s = time.monotonic() + trial.seconds
        return [*phases, measure(method, lambda: watcher.spin_until(lambda: time.monotonic() > end_s))]


def _wait_until_compiled(watcher: Watcher, node_count: int) -> None:
    done = set()

    def note(report: DiagnosticArray) -> None:
        for status in report.status:
            state = {entry.key: entry.value for entry in status.values}.get("compiling")
            if state == "failed":
                raise UserError(COMPILING_FAILED)
            if state == "done":
                done.add(status.name)

    watcher.create_subscription(DiagnosticArray, "/diagnostics", note, 10)
    watcher.spin_until(lambda: len(done) == node_count)


def _dropped_share(stream: Stream, first: int, camera_hz: float) -> float:
    """Against the camera's nominal rate, so a frame that it could not send in time counts too."""
    sent_s = [stream.arrivals_s[index] - stream.latencies_s[index] for index in (first, -1)]
    return max(0.0, 1 - (len(stream.arrivals_s) - first - 1) / round((sent_s[1] - sent_s[0]) * camera_hz))
