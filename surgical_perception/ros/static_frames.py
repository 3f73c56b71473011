"""Fixed turns between frames, on /tf_static."""

import numpy as np
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header

from surgical_perception.camera.calibration import Calibration, Matrix
from surgical_perception.messages.fields import pose_fields
from surgical_perception.ros.geometry_messages import transform_message

try:
    from tf2_msgs.msg import TFMessage
except ImportError:  # ROS as wheels has none, and all else works without it.
    TFMessage = None

_RECTIFIED = "_rectified"


class StaticFrames:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher: Publisher | None = None
        self._sent: tuple[str, Calibration] | None = None

    def rectified_frame(self, camera_frame: str, camera: Calibration | None) -> str:
        """The frame of the rectified image. Where its turn is our own choice, it is a frame of its own."""
        if not (camera and camera.own_rectification):
            return camera_frame
        if self._sent != (camera_frame, camera):
            self._sent = camera_frame, camera
            self.publish(camera_frame, camera_frame + _RECTIFIED, camera.raw_to_rectified.T)
        return camera_frame + _RECTIFIED

    def publish(self, parent: str, child: str, child_to_parent: Matrix) -> None:
        """It replaces the one before."""
        pose = np.eye(4)
        pose[:3, :3] = child_to_parent
        if TFMessage is None:
            turn = " ".join(f"{axis}={value:.6f}" for axis, value in pose_fields(pose)[1].items())
            self._node.get_logger().info(
                f"tf2_msgs is not installed, so /tf_static lacks {parent} to {child}: a turn by {turn}"
            )
            return
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._publisher = self._publisher or self._node.create_publisher(TFMessage, "/tf_static", latched)
        header = Header(stamp=self._node.get_clock().now().to_msg(), frame_id=parent)
        self._publisher.publish(TFMessage(transforms=[transform_message(pose, header, child)]))
