"""Overloads both nodes for minutes, with a camera that restarts, broken frames and a stalled subscriber.

python test/measure_steadiness.py --minutes 10 --size 1280x1024 --device cpu --mode stereo

Latency runs from the camera's publish to this process's callback. The status is 1 if an account is wrong.
"""

import argparse
import itertools
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cv2
import numpy as np
import psutil

from surgical_perception import StereoCalibration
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


def measure_capacity(ros, node, topic, calibration, views):
    """Frames a second, while the other node is idle."""
    with ros.camera(node, stereo=isinstance(calibration, StereoCalibration)) as camera:
        camera.calibrate(calibration)
        for _ in range(25):
            camera.exchange(views, topic).clear()
        return 1000 / node.settled()["latency_ms"]


class Watch:
    """What a healthy subscriber gets from a node."""

    def __init__(self, ros, node, topic):
        from sensor_msgs.msg import Image, PointCloud2

        self.node, self.stamps, self.latencies_ms = node, [], []
        self.before = self.last = node.settled()
        kind = PointCloud2 if topic.endswith("matches") else Image
        subscription = ros.create_subscription(kind, f"{_NAMESPACE}/{topic}", self._note, 20)
        node.until(subscription.get_publisher_count)

    def _note(self, message):
        self.stamps.append(stamp_ns_of(message.header))
        self.latencies_ms.append((time.time_ns() - self.stamps[-1]) / 1e6)

    def print_row(self, minute, playing_s, events):
        latencies_ms, self.latencies_ms = self.latencies_ms, []
        p50, p99 = np.percentile(latencies_ms or [np.nan], [50, 99])
        status = self.node.status()
        received, self.last = status["frames_received"] - self.last["frames_received"], status
        # Shared pages are the transport's segments, which fill up once and belong to their publishers.
        lines = Path(f"/proc/{self.node.process.pid}/status").read_text()
        resident, shared = (int(lines.partition(key)[2].split()[0]) / 1e3 for key in ("VmRSS:", "RssShmem:"))
        print(
            f"{minute:6.1f} {self.node.name:12} {resident:11.0f} {shared:9.0f} {p50:6.0f} {p99:6.0f} "
            f"{received / playing_s:5.1f} {len(latencies_ms) / playing_s:6.1f}  {', '.join(events)}",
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
            f"  the subscriber got {len(self.stamps)}: {repeated} twice, {broken} for a broken frame"
        )
        return (
            received == published + dropped + idle and published == len(self.stamps) and not repeated + broken
        )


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


def run(ros, watches, bystander, options, **replay_parameters):
    """Time counts only while the camera plays. Returns the stamps of the broken frames."""
    from harness import broken_frames

    node, stereo = watches[0].node, options.mode == "stereo"
    total_s, row_s = 60 * options.minutes, 60 * options.row_minutes
    stop_signals = itertools.cycle([signal.SIGKILL, signal.SIGTERM])
    stalls = [
        *zip([share * total_s for share in _STALLED_SHARE], (signal.SIGSTOP, signal.SIGCONT), strict=True)
    ]
    messages = itertools.cycle(message for _, message in broken_frames())
    played_s, printed_s, events, broken_stamps = 0, 0, [], set()
    print("minute node         resident MB shared MB p50 ms p99 ms in Hz out Hz  events")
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
                        for watch in watches:
                            watch.print_row(played_s / 60, played_s - printed_s, events)
                        printed_s, events = played_s, []
            events.append(f"camera {stop_signal.name}")
    return broken_stamps


def main(options, folder):
    sys.path.append(str(Path(__file__).parent / "ros"))
    from harness import NODES, observer

    reuse_freed_memory()
    calibration, views = write_bag(folder / "bag", options)
    topics = ["depth/image" if options.mode == "stereo" else "relative_depth/image", "features/matches"]
    # As a lab runs them: on every core, which the harness would forbid.
    settings = {"device": options.device, "diagnostics_period_s": 0.25, "mode": options.mode}
    env = {"OMP_NUM_THREADS": str(psutil.cpu_count(logical=False))}
    with observer(folder) as ros, ExitStack() as stack:
        nodes = [stack.enter_context(ros.start(name, _NAMESPACE, env=env, **settings)) for name in NODES]
        pairs = [(node.ready(), topic) for node, topic in zip(nodes, topics, strict=True)]
        capacities = [measure_capacity(ros, node, topic, calibration, views) for node, topic in pairs]
        rate_hz = options.rate or 2 * max(capacities)
        held = " and ".join(f"{name} {hz:.1f} Hz" for name, hz in zip(NODES, capacities, strict=True))
        print(
            f"alone, {held}; playing {options.size[0]}x{options.size[1]} {options.mode} at {rate_hz:.1f} Hz"
        )
        watches = [Watch(ros, node, topic) for node, topic in pairs]
        bystander = stack.enter_context(ros.bystander(*(f"{_NAMESPACE}/{topic}" for topic in topics)))
        replay = {
            "source": str(folder / "bag"),
            "mode": options.mode,
            "rate": rate_hz / RenderedSource.rate_hz,
        }
        broken_stamps = run(ros, watches, bystander, options, **replay)
        ros.spin_until(lambda: False, explain=None, limit_s=3)  # for the last frames to come out
        return [watch.print_accounts(broken_stamps) for watch in watches]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--minutes", type=float, default=10, help="of playing; restarts come on top")
    parser.add_argument("--row-minutes", type=float, default=1, help="between rows")
    parser.add_argument("--size", type=lambda text: tuple(map(int, text.split("x"))), default="1280x1024")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--mode", choices=["stereo", "mono"], default="stereo")
    parser.add_argument("--rate", type=float, help="Hz; by default twice what the faster node holds alone")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the nodes are ended too
    with tempfile.TemporaryDirectory() as name:
        sys.exit(not all(main(parser.parse_args(), Path(name))))
