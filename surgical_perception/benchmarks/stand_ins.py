"""The benchmark's camera, and the node that only passes a message on. Each runs as a process of its own.

Run as `python -m ...stand_ins camera|pass_through NAMESPACE MODE CLIP HZ TOPIC...`.
"""

import signal
import sys
from collections.abc import Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from surgical_perception.benchmarks.clip import read_loop
from surgical_perception.camera.limits import MAX_ANCHORS, TRACKS
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.ros.anchor_outputs import ANCHOR_ROW, POINTS
from surgical_perception.ros.geometry_messages import camera_info_message, cloud_message
from surgical_perception.ros.image_messages import image_message
from surgical_perception.ros.outputs import FEATURE_ROW, INSTRUMENTS, MATCHES
from surgical_perception.ros.pose_outputs import ODOMETRY
from surgical_perception.ros.process_tuning import tune_process


def be_camera(node: Node, eyes: list[str], clip: Path, rate_hz: float) -> None:
    """One eye has no calibration, as in the other interfaces' rows."""
    rig, pairs = read_loop(clip)
    frames = cycle([[image_message(view, Header()) for view in pair] for pair in pairs])
    images = [node.create_publisher(Image, f"{eye}image_raw", 1) for eye in eyes]
    infos = [
        (node.create_publisher(CameraInfo, f"{eye}camera_info", 1), camera_info_message(camera, Header()))
        for eye, camera in zip(eyes, (rig.left, rig.right), strict=False)
        if eye
    ]

    def publish() -> None:
        header = Header(stamp=node.get_clock().now().to_msg(), frame_id="camera")
        for publisher, message in (*infos, *zip(images, next(frames), strict=False)):
            message.header = header
            publisher.publish(message)

    node.create_timer(1 / rate_hz, publish)


def pass_through(node: Node, eyes: list[str], clip: Path, topics: Sequence[str]) -> None:
    """Answers each frame with ready messages of the sizes that the real node sends."""
    rig = StereoCalibration.load(clip)
    shape = rig.height, rig.width
    special = {
        MATCHES: cloud_message(np.zeros((1, TRACKS), FEATURE_ROW), Header()),
        POINTS: cloud_message(np.zeros((1, MAX_ANCHORS), ANCHOR_ROW), Header()),
        INSTRUMENTS: image_message(np.ones(shape, np.uint8), Header()),
        ODOMETRY: Odometry(),
    }
    depth = image_message(np.ones(shape, np.float32), Header())
    answers: list[Any] = [special.get(topic, depth) for topic in topics]
    publishers = [node.create_publisher(type(x), topic, 2) for x, topic in zip(answers, topics, strict=True)]
    headers: dict[str, Header] = {}

    def on_image(eye: str, image: Image) -> None:
        headers[eye] = image.header
        if all(headers.get(other) == image.header for other in eyes):
            for publisher, answer in zip(publishers, answers, strict=True):
                answer.header = image.header
                publisher.publish(answer)

    for eye in eyes:
        node.create_subscription(Image, f"{eye}image_raw", partial(on_image, eye), 5)


def main(name: str, namespace: str, mode: str, clip: str, rate_hz: str, *topics: str) -> None:
    tune_process()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node, eyes = Node(name, namespace=namespace), ["left/", "right/"] if mode == "stereo" else [""]
    try:
        if name == "camera":
            be_camera(node, eyes, Path(clip), float(rate_hz))
        else:
            pass_through(node, eyes, Path(clip), topics)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while True:
            executor.spin_once(timeout_sec=0.1)
    except KeyboardInterrupt:
        pass
    finally:  # Or its shared memory would stay.
        node.destroy_node()
        rclpy.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
