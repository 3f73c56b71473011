"""Runs nodes in real processes, and plays their camera and subscribers.

Nothing here sleeps for a result: it waits for a condition, under a limit that only a hang reaches.
"""

import itertools
import os
import signal
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import rclpy
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header
from stereo_msgs.msg import DisparityImage
from visualization_msgs.msg import MarkerArray

from surgical_perception.ros.geometry_messages import camera_info_message
from surgical_perception.ros.image_messages import image_message
from surgical_perception.ros.process_tuning import use_large_image_profile
from surgical_perception.ros.processes import confine_to_loopback, node_command, running
from surgical_perception.sources.image_decoding import stamp_ns_of

HANG_S = 120
PERIOD_NS = 10**9 // 30  # of a StereoCamera
NODES = ("depth_node", "feature_node")
_TYPES = {
    "camera_info": CameraInfo,
    "points": PointCloud2,
    "matches": PointCloud2,
    "disparity": DisparityImage,
    "odometry": Odometry,
    "markers": MarkerArray,
}
_DEFAULTS = {
    **{
        name: {"mode": "mono", "device": "cpu", "diagnostics_period_s": 0.05}
        for name in (*NODES, "perception_node")
    },
    "replay_node": {"mode": "mono"},
}
_stamps = itertools.count(1000)
_BYSTANDER = """
import sys, rclpy
from sensor_msgs import msg
from surgical_perception.ros.process_tuning import use_large_image_profile

use_large_image_profile()
rclpy.init(args=[])
node = rclpy.create_node("bystander")
note = lambda message: print(f"{message.header.stamp.sec}.{message.header.stamp.nanosec:09d}", flush=True)
for topic in sys.argv[1:]:
    node.create_subscription(msg.PointCloud2 if topic.endswith("matches") else msg.Image, topic, note, 5)
rclpy.spin(node)
"""


def broken_frames():
    """Messages, each with the cause under which a node must count it."""
    return [
        ("encoding", Image(encoding="h264", width=32, height=32, step=32, data=bytes(1024))),
        ("short_data", Image(encoding="rgb8", width=32, height=32, step=96, data=bytes(99))),
        ("size", Image(encoding="rgb8")),
    ]


@contextmanager
def observer(folder):
    with mock.patch.dict(os.environ, ROS_LOG_DIR=str(folder)):
        confine_to_loopback()
        with mock.patch.dict(os.environ):  # the nodes must choose the profile for themselves
            use_large_image_profile()
            rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
            node = Observer(folder)
        yield node
        node.destroy_node()
        rclpy.shutdown()


class Observer(Node):
    def __init__(self, folder):
        super().__init__("observer")
        self._logs = (folder / f"{index}.log" for index in itertools.count())

    def spin_until(self, condition, explain=str, limit_s=HANG_S):
        """The condition's first true value. With `explain=None`, running out of time is no failure."""
        deadline = time.monotonic() + limit_s
        while not (value := condition()) and time.monotonic() < deadline:
            rclpy.spin_once(self, timeout_sec=0.01)
        assert value or explain is None, f"it never happened\n{explain()}"
        return value

    @contextmanager
    def listen(self, topic, message_type=None, qos=100):
        """A list that fills while this node spins."""
        messages = []
        message_type = message_type or _TYPES.get(topic.rpartition("/")[2], Image)
        subscription = self.create_subscription(message_type, topic, messages.append, qos)
        try:
            yield messages
        finally:
            self.destroy_subscription(subscription)

    @contextmanager
    def start(self, name, namespace, ros_arguments=(), command=None, env=None, **parameters):
        """A parameter or a variable that is None keeps the node's own default."""
        values = {
            key: value
            for key, value in {**_DEFAULTS.get(name, {}), **parameters}.items()
            if value is not None
        }
        command = command or node_command(name, namespace, values, ros_arguments)
        log = next(self._logs)
        env = {**os.environ, "OMP_NUM_THREADS": "1", **(env or {})}
        env = {key: value for key, value in env.items() if value is not None}
        with log.open("w") as output, running(command, stdout=output, stderr=output, env=env) as process:
            yield RunningNode(self, name, namespace, process, log)

    @contextmanager
    def bystander(self, *topics):
        """A reliable subscriber in a process of its own, which may be stopped. It logs each stamp."""
        with self.start("bystander", "/", command=[sys.executable, "-c", _BYSTANDER, *topics]) as node:
            try:
                yield node
            finally:
                node.process.send_signal(signal.SIGCONT)

    @contextmanager
    def camera(self, node, stereo=False, **options):
        camera = (StereoCamera if stereo else Camera)(self, node, **options)
        try:
            yield camera
        finally:
            camera.close()


@dataclass
class Status:
    level: bytes
    message: str
    values: dict
    stamp: Time

    def __getitem__(self, key):
        return float(self.values[key])


class RunningNode:
    def __init__(self, ros, name, namespace, process, log):
        self.ros, self.name, self.namespace, self.process, self._log = ros, name, namespace, process, log

    @property
    def log(self):
        return self._log.read_text()

    def until(self, condition, **options):
        def alive_and_true():
            ended = self.process.poll() is not None
            value = condition()
            assert value or not ended, f"{self.name} ended\n{self.log}"
            return value

        return self.ros.spin_until(alive_and_true, **{"explain": lambda: self.log, **options})

    def logs(self, text):
        self.until(lambda: text in self.log)

    def ready(self):
        self.logs("ready on")
        return self

    def exit_status(self):
        self.until(lambda: self.process.poll() is not None)
        return self.process.returncode

    def status(self, condition=lambda status: True, meanwhile=lambda: None):
        """The first report from now on that meets the condition."""
        last = None
        deadline = time.monotonic() + HANG_S
        with self.ros.listen("/diagnostics", DiagnosticArray) as reports:
            while last is None or not condition(last):
                assert time.monotonic() < deadline, f"the last status was {last}"
                self.until(lambda: reports)
                report = reports.pop(0)
                (status,) = report.status
                if status.name == f"{self.namespace}/{self.name}":
                    values = {entry.key: entry.value for entry in status.values}
                    last = Status(status.level, status.message, values, report.header.stamp)
                    meanwhile()
        return last

    def settled(self):
        return self.status(lambda status: status["frames_pending"] == 0)


class Camera:
    """Publishes to a node, and collects its outputs by stamp, which counts its frame periods."""

    period_ns = 10**9

    def __init__(self, ros, node, qos=10, info_qos=10, image_type=Image, topic="image_raw", eye=""):
        self.ros, self.node = ros, node
        self.frame_id = "/scope"
        self.delay_ns = 0
        self.info = None  # a CameraInfo to send before each frame
        self.images = ros.create_publisher(image_type, f"{node.namespace}/{eye}{topic}", qos)
        self.infos = ros.create_publisher(CameraInfo, f"{node.namespace}/{eye}camera_info", info_qos)
        self.outputs = defaultdict(dict)  # stamp, then topic
        self.subscriptions = {}

    def close(self):
        for subscription in self.subscriptions.values():
            self.ros.destroy_subscription(subscription)
        self.ros.destroy_publisher(self.images)
        self.ros.destroy_publisher(self.infos)

    def calibrate(self, calibration):
        self.info = camera_info_message(calibration, Header())
        return self.info

    def subscribe(self, *topics):
        for topic in set(topics) - set(self.subscriptions):

            def keep(message, topic=topic):
                header = (message.markers[0] if isinstance(message, MarkerArray) else message).header
                self.outputs[self.tick_of(header)][topic] = message

            message_type = _TYPES.get(topic.rpartition("/")[2], Image)
            name = f"{self.node.namespace}/{topic}"
            self.subscriptions[topic] = self.ros.create_subscription(message_type, name, keep, 100)

    def send(self, frame, stamp=None):
        """Takes an RGB array or a message, and returns its stamp."""
        message = frame if hasattr(frame, "header") else image_message(frame, Header())
        stamp = stamp or next(_stamps)
        message.header = Header(stamp=self.stamp_of(stamp), frame_id=self.frame_id)
        if self.info:
            self.infos.publish(self.info)
        self.images.publish(message)
        return stamp

    def stamp_of(self, tick):
        sec, nanosec = divmod(tick * self.period_ns + 7 + self.delay_ns, 10**9)
        return Time(sec=sec, nanosec=nanosec)

    def tick_of(self, header):
        return stamp_ns_of(header) // self.period_ns

    def exchange(self, frame, *topics, until=lambda outputs: True):
        """One frame's outputs by topic. The frame is sent again until discovery has let it through."""
        self.subscribe(*topics)
        stamps = []

        def answer():
            complete = (self.outputs[stamp] for stamp in stamps if set(topics) <= set(self.outputs[stamp]))
            return next(filter(until, complete), None)

        for _ in range(HANG_S):
            stamps.append(self.send(frame))
            if outputs := self.node.until(answer, explain=None, limit_s=1):
                return outputs
        raise AssertionError(f"no answer on {topics}\n{self.node.log}")

    def until_status(self, frame, condition):
        return self.node.status(condition, meanwhile=lambda: self.send(frame))


class StereoCamera(Camera):
    """The left eye, which also drives the right one. Its frames are pairs, in which None is a lost view."""

    period_ns = PERIOD_NS

    def __init__(self, ros, node, **options):
        super().__init__(ros, node, eye="left/", **options)
        self.right = Camera(ros, node, eye="right/", **options)
        self.right.period_ns = self.period_ns

    def close(self):
        super().close()
        self.right.close()

    def calibrate(self, rig):
        super().calibrate(rig.left)
        self.right.calibrate(rig.right)

    def send(self, frame, stamp=None):
        stamp = stamp or next(_stamps)
        for send, view in zip((super().send, self.right.send), frame, strict=True):
            if view is not None:
                send(view, stamp)
        return stamp
