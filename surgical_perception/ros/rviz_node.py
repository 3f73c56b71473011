"""Opens rviz2 in the outputs' own frame, which is only known once a frame has come."""

import shutil
import subprocess

import numpy as np
from sensor_msgs.msg import Image

from surgical_perception.errors import UserError
from surgical_perception.resources import share_path
from surgical_perception.ros.node import BaseNode
from surgical_perception.ros.outputs import FEATURE_PREVIEW, METRIC, RELATIVE
from surgical_perception.ros.parameters import NodeParameters
from surgical_perception.ros.static_frames import StaticFrames


class RvizNode(BaseNode[NodeParameters]):
    _rviz: subprocess.Popen[bytes] | None = None

    def set_up(self) -> None:
        if not shutil.which("rviz2"):
            raise UserError("rviz2 is not on PATH; install it (ros-$ROS_DISTRO-rviz2), or give rviz:=false")
        self._previews = [
            self.create_subscription(Image, topic, self._open, 1)
            for topic in (f"{METRIC}preview", f"{RELATIVE}preview", FEATURE_PREVIEW)
        ]
        self.get_logger().info("rviz2 opens with the first output")

    def _open(self, preview: Image) -> None:
        if self._rviz:
            return
        for subscription in self._previews:
            self.destroy_subscription(subscription)
        # rviz2 flags a fixed frame that TF lacks. Only a child is added: the parent is the lab's to give.
        frame = preview.header.frame_id
        StaticFrames(self).publish(frame, f"{frame}_rviz", np.eye(3))
        view = ["-d", str(share_path("config", "endoscope.rviz")), "-f", frame]
        sim_time = f"use_sim_time:={str(self.get_parameter('use_sim_time').value).lower()}"
        self._rviz = subprocess.Popen(
            ["rviz2", *view, "--ros-args", "-r", f"__ns:={self.get_namespace()}", "-p", sim_time]
        )
        self.start_thread(self._end_with_rviz)

    def _end_with_rviz(self) -> None:
        if self._rviz and (status := self._rviz.wait()) > 0:
            raise UserError(f"rviz2 ended with status {status}; see its messages above")
        self.stopping.set()

    def stop(self) -> None:
        if self._rviz:
            self._rviz.terminate()
        super().stop()
