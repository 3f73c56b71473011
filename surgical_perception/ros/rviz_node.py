"""Opens rviz2 in the outputs' own frame, which is only known once a frame has come."""

import shutil
import subprocess
from importlib import import_module

from geometry_msgs.msg import TransformStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from surgical_perception.errors import UserError
from surgical_perception.resources import share_path
from surgical_perception.ros.depth_node import METRIC, RELATIVE
from surgical_perception.ros.feature_node import PREVIEW
from surgical_perception.ros.node import BaseNode
from surgical_perception.ros.parameters import NodeParameters


class RvizNode(BaseNode[NodeParameters]):
    _rviz: subprocess.Popen[bytes] | None = None

    def set_up(self) -> None:
        if not shutil.which("rviz2"):
            raise UserError("rviz2 is not on PATH; install it (ros-$ROS_DISTRO-rviz2), or give rviz:=false")
        self._previews = [
            self.create_subscription(Image, topic, self._open, 1)
            for topic in (f"{METRIC}preview", f"{RELATIVE}preview", PREVIEW)
        ]
        self.get_logger().info("rviz2 opens with the first output")

    def _open(self, preview: Image) -> None:
        if self._rviz:
            return
        for subscription in self._previews:
            self.destroy_subscription(subscription)
        self._make_known_to_tf(preview.header)
        view = ["-d", str(share_path("config", "endoscope.rviz")), "-f", preview.header.frame_id]
        sim_time = f"use_sim_time:={str(self.get_parameter('use_sim_time').value).lower()}"
        self._rviz = subprocess.Popen(
            ["rviz2", *view, "--ros-args", "-r", f"__ns:={self.get_namespace()}", "-p", sim_time]
        )
        self.start_thread(self._end_with_rviz)

    def _make_known_to_tf(self, header: Header) -> None:
        """rviz2 flags a fixed frame that TF lacks. Only a child is added: the parent is the lab's to give."""
        try:
            tf_message = import_module("tf2_msgs.msg").TFMessage
        except ImportError:
            return  # The displays work all the same, since they are in the fixed frame itself.
        child = TransformStamped(header=header, child_frame_id=f"{header.frame_id}_rviz")
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_publisher(tf_message, "/tf_static", latched).publish(tf_message(transforms=[child]))

    def _end_with_rviz(self) -> None:
        if self._rviz and (status := self._rviz.wait()) > 0:
            raise UserError(f"rviz2 ended with status {status}; see its messages above")
        self.stopping.set()

    def destroy_node(self) -> None:
        if self._rviz:
            self._rviz.terminate()
        super().destroy_node()
