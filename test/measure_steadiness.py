"""Overloads perception_node for minutes, with every output wanted and anchors set.

The camera restarts, broken frames come, and a subscriber stalls.

python test/measure_steadiness.py --minutes 10 --size 1280x1024 --device cpu --mode stereo

Latency runs from the camera's publish to this process's callback. The status is 1 if an account is wrong,
or an anchor is gone.
"""

import argparse
import itertools
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import psutil

from surgical_perception import StereoCalibration
from surgical_perception.pictures import ring
from surgical_perception.runtime.memory import reuse_freed_memory
from surgical_perception.sources.bag_writer import new_bag
from surgical_perception.sources.frame import Camera, Frame
from surgical_perception.sources.image_decoding import stamp_ns_of
from surgical_perception.sources.rendered import RenderedSource

_NAMESPACE = "/steady"
_CAMERA_LIFE_S = 40
_BROKEN_PERIOD_S = 1.0
_STALLED_SHARE = (0.3, 0.7)  # of the run


def write_bag(folder, options):
    """Returns the calibration and the last frame's views. They are enlarged, as rendering is slow."""
    (width, height), stereo = options.size, options.mode == "stereo"
    source = RenderedSource(width=480, height=480 * height // width, frame_count=12, stereo=stereo)
    rig = StereoCalibration.pinhole(width, height, source.rig.focal_px * width / 480, source.rig.baseline_m)
    with new_bag(folder, stereo) as bag:
        for frame in source:
            views = [cv2.resize(view, options.size) for view in (frame.image, frame.right)[: 1 + stereo]]
            bag.write(Frame(views[0], frame.time_s, frame.name, *views[1:], camera=Camera.of_rig(rig)))
    return (rig, views) if stereo else (rig.left, views[0])


def want_every_output(ros):
    """Returns the count of each topic's messages, which grows while `ros` spins."""
    from surgical_perception.ros.perception_node import PerceptionNode

    counts = Counter()
    for topic, output in PerceptionNode.OUTPUTS.items():
        name = topic if topic.startswith("/") else f"{_NAMESPACE}/{topic}"
        ros.create_subscription(output.kind, name, lambda _, x=topic: counts.update([x]), 5, raw=True)
    return counts


def set_anchors(ros, node, size):
    """A grid of points and a ring around each."""
    from geometry_msgs.msg import Point, PointStamped, PolygonStamped

    from surgical_perception.ros.geometry_messages import outline_message

    pixels = ros.create_publisher(PointStamped, f"{_NAMESPACE}/anchors/add_pixel", 20)
    outlines = ros.create_publisher(PolygonStamped, f"{_NAMESPACE}/anchors/add_outline", 20)
    node.until(lambda: pixels.get_subscription_count() and outlines.get_subscription_count())
    around = 0.2 * (ring(*size, 12) - np.divide(size, 2))
    for centre in np.array([*itertools.product((0.3, 0.5, 0.7), repeat=2)]) * size:
        pixels.publish(PointStamped(point=Point(x=float(centre[0]), y=float(centre[1]))))
        outlines.publish(outline_message(centre + around))


def measure_capacity(ros, node, topic, calibration, views):
    """Frames a second, when each waits for the one before."""
    with ros.camera(node, stereo=isinstance(calibration, StereoCalibration)) as camera:
        camera.calibrate(calibration)
        for _ in range(25):
            camera.exchange(views, topic).clear()
        return 1000 / node.settled()["latency_ms"]


class Watch:
    """What a healthy subscriber gets from the node."""

    def __init__(self, ros, node, topic):
        from sensor_msgs.msg import Image, PointCloud2

        self.node, self.stamps, self.latencies_ms, self.visible = node, [], [], []
        self.before = self.last = node.settled()
        subscription = ros.create_subscription(Image, f"{_NAMESPACE}/{topic}", self._note, 20)
        ros.create_subscription(PointCloud2, f"{_NAMESPACE}/anchors/points", self._note_anchors, 20)
        node.until(subscription.get_publisher_count)

    def _note_anchors(self, message):
        from surgical_perception.ros.anchor_outputs import ANCHOR_ROW

        self.visible.append(np.frombuffer(message.data, ANCHOR_ROW)["visible"].sum())

    def _note(self, message):
        self.stamps.append(stamp_ns_of(message.header))
        self.latencies_ms.append((time.time_ns() - self.stamps[-1]) / 1e6)

    def print_row(self, minute, playing_s, events):
        latencies_ms, self.latencies_ms = self.latencies_ms, []
        p50, p99 = np.percentile(latencies_ms or [np.nan], [50, 99])
        visible, self.visible = np.mean(self.visible or [0]), []
        status = self.node.status()
        received, self.last = status["frames_received"] - self.last["frames_received"], status
        # Shared pages are the transport's segments, which fill up once and belong to their publishers.
        lines = Path(f"/proc/{self.node.process.pid}/status").read_text()
        resident, shared = (int(lines.partition(key)[2].split()[0]) / 1e3 for key in ("VmRSS:", "RssShmem:"))
        print(
            f"{minute:6.1f} {resident:11.0f} {shared:9.0f} {p50:6.0f} {p99:6.0f} "
            f"{received / playing_s:5.1f} {len(latencies_ms) / playing_s:6.1f} {visible:7.0f}  "
            f"{', '.join(events)}",
            flush=True,
        )

    def print_accounts(self, broken_stamps):
        """Whether they are right."""
        after = self.node.status()
        keys = [key for key in after.values if key.startswith(("frames_", "dropped_", "time_jumps"))]
        counts = {key.removeprefix("frames_"): int(after[key] - self.before[key]) for key in keys}
        received, published, dropped, idle = map(counts.pop, ("received", "published", "dropped", "idle"))
        repeated, broken = len(self.stamps) - len(set(self.stamps)), len(broken_stamps & set(self.stamps))
        print(
            f"{self.node.name}: received {received}; published {published} + dropped {dropped} + idle {idle} "
            f"= {published + dropped + idle}\n  {', '.join(f'{k} {n}' for k, n in counts.items() if n)}\n"
            f"  the subscriber got {len(self.stamps)}: {repeated} twice, {broken} for a broken frame\n"
            f"  anchors: {self.before['anchors']:.0f} at the start, {after['anchors']:.0f} at the end"
        )
        all_arrived_once = published == len(self.stamps) and not repeated + broken
        kept_anchors = 0 < self.before["anchors"] == after["anchors"]
        return received == published + dropped + idle and all_arrived_once and kept_anchors


@contextmanager
def replaying(ros, stop_signal, **parameters):
    with ros.start("replay_node", _NAMESPACE, **parameters) as replay:
        replay.logs("playing")
        yield replay
        # Fast DDS leaves a killed process's segment behind. Only its owner holds the lock file open.
        paths = [Path(file.path) for file in psutil.Process(replay.process.pid).open_files()]
        locks = [path for path in paths if path.match("/dev/shm/fast*_el") and "_port" not in path.name]
        replay.process.send_signal(stop_signal)
        replay.exit_status()
        for lock in locks:
            lock.unlink(missing_ok=True)
            lock.with_name(lock.name.removesuffix("_el")).unlink(missing_ok=True)


def run(ros, watch, bystander, options, **replay_parameters):
    """Time counts only while the camera plays. Returns the stamps of the broken frames."""
    from harness import broken_frames

    node, stereo = watch.node, options.mode == "stereo"
    total_s, row_s = 60 * options.minutes, 60 * options.row_minutes
    stop_signals = itertools.cycle([signal.SIGKILL, signal.SIGTERM])
    stalls = [
        *zip([share * total_s for share in _STALLED_SHARE], (signal.SIGSTOP, signal.SIGCONT), strict=True)
    ]
    messages = itertools.cycle(message for _, message in broken_frames())
    played_s, printed_s, events, broken_stamps = 0, 0, [], set()
    print("minute resident MB shared MB p50 ms p99 ms in Hz out Hz visible  events")
    with ros.camera(node, stereo=stereo) as faulty:
        for eye in (faulty, faulty.right) if stereo else (faulty,):
            eye.period_ns = 1
        while played_s < total_s:
            stop_signal, ends_s = next(stop_signals), min(played_s + _CAMERA_LIFE_S, total_s)
            with replaying(ros, stop_signal, **replay_parameters) as replay:
                zero_s = time.monotonic() - played_s
                while played_s < ends_s:
                    replay.until(lambda: False, explain=None, limit_s=_BROKEN_PERIOD_S)
                    message = next(messages)
                    faulty.send((message, message) if stereo else message, time.time_ns())
                    broken_stamps.add(stamp_ns_of(message.header))
                    played_s = time.monotonic() - zero_s
                    if stalls and played_s > stalls[0][0]:
                        bystander.process.send_signal(number := stalls.pop(0)[1])
                        events.append(f"subscriber {number.name}")
                    if played_s >= min((printed_s // row_s + 1) * row_s, total_s):
                        watch.print_row(played_s / 60, played_s - printed_s, events)
                        printed_s, events = played_s, []
            events.append(f"camera {stop_signal.name}")
    return broken_stamps


def main(options, folder):
    sys.path.append(str(Path(__file__).parent / "ros"))
    from harness import observer

    reuse_freed_memory()
    calibration, views = write_bag(folder / "bag", options)
    topic = "depth/image" if options.mode == "stereo" else "relative_depth/image"
    settings = {"device": options.device, "diagnostics_period_s": 0.25, "mode": options.mode}
    env = {"OMP_NUM_THREADS": None}  # As a lab runs it. The harness would give it one thread.
    with observer(folder) as ros, ros.start("perception_node", _NAMESPACE, env=env, **settings) as node:
        counts = want_every_output(ros)
        set_anchors(ros, node.ready(), options.size)
        capacity_hz = measure_capacity(ros, node, topic, calibration, views)
        rate_hz, (width, height) = options.rate or 2 * capacity_hz, options.size
        print(f"it holds {capacity_hz:.1f} Hz; playing {width}x{height} {options.mode} at {rate_hz:.1f} Hz")
        watch = Watch(ros, node, topic)
        counts.clear()
        with ros.bystander(f"{_NAMESPACE}/{topic}", f"{_NAMESPACE}/features/matches") as bystander:
            replay = {"source": str(folder / "bag"), "rate": rate_hz / RenderedSource.rate_hz}
            broken_stamps = run(ros, watch, bystander, options, mode=options.mode, **replay)
        ros.spin_until(lambda: False, explain=None, limit_s=3)  # for the last frames to come out
        print("messages:", ", ".join(f"{name} {count}" for name, count in sorted(counts.items())))
        return watch.print_accounts(broken_stamps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--minutes", type=float, default=10, help="of playing; restarts come on top")
    parser.add_argument("--row-minutes", type=float, default=1, help="between rows")
    parser.add_argument("--size", type=lambda text: tuple(map(int, text.split("x"))), default="1280x1024")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--mode", choices=["stereo", "mono"], default="stereo")
    parser.add_argument("--rate", type=float, help="Hz; by default twice what the node holds")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the node is ended too
    with tempfile.TemporaryDirectory() as name:
        sys.exit(not main(parser.parse_args(), Path(name)))
