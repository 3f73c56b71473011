"""The benchmark's camera, and the node that only passes a message on. Each runs as a process of its own.

Run as `python -m ...stand_ins camera|depth_node|feature_node NAMESPACE MODE CLIP HZ`.
"""

import signal
import sys
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.evaluation.speed.clip import read_loop
from surgical_perception.ros.depth_node import METRIC
from surgical_perception.ros.feature_node import MATCHES, ROW
from surgical_perception.ros.geometry_messages import camera_info_message, cloud_message
from surgical_perception.ros.image_messages import image_message
from surgical_perception.ros.parameters import FeatureParameters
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


def pass_through(node: Node, eyes: list[str], clip: Path) -> None:
    """Answers each frame with a ready message of the size that the real node sends."""
    rig = StereoCalibration.load(clip)
    answer: Any
    if node.get_name() == "depth_node":
        topic, answer = f"{METRIC}image", image_message(np.ones((rig.height, rig.width), "f4"), Header())
    else:
        topic, answer = MATCHES, cloud_message(np.zeros((1, FeatureParameters.max_tracks), ROW), Header())
    publisher = node.create_publisher(type(answer), topic, 2)
    headers: dict[str, Header] = {}

    def on_image(eye: str, image: Image) -> None:
        headers[eye] = answer.header = image.header
        if all(headers.get(other) == image.header for other in eyes):
            publisher.publish(answer)

    for eye in eyes:
        node.create_subscription(Image, f"{eye}image_raw", partial(on_image, eye), 5)


def main(name: str, namespace: str, mode: str, clip: str, rate_hz: str) -> None:
    tune_process()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node, eyes = Node(name, namespace=namespace), ["left/", "right/"] if mode == "stereo" else [""]
    try:
        if name == "camera":
            be_camera(node, eyes, Path(clip), float(rate_hz))
        else:
            pass_through(node, eyes, Path(clip))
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
