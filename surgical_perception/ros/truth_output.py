"""Publishes a replayed frame's true depth and pose."""

from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header

from surgical_perception.messages.topic_names import TRUE_CAMERA, TRUE_DEPTH, TRUE_POSE, TRUTH, WORLD_FRAME
from surgical_perception.pictures import colorize_depth
from surgical_perception.ros.geometry_messages import (
    camera_info_message,
    cloud_message,
    colored_points,
    pose_message,
)
from surgical_perception.ros.image_messages import image_message
from surgical_perception.ros.node import BaseNode
from surgical_perception.sources.truth import Truth

_CLOUD_STRIDE = 4
_CLOUD_RGB = np.array([120, 220, 255], np.uint8)  # no tissue's colour, so it stands out from the estimate


class TruthOutput:
    def __init__(self, node: BaseNode[Any]) -> None:
        self._pose = node.advertise(PoseStamped, TRUE_POSE, depth=5)
        self._info = node.advertise(CameraInfo, TRUE_CAMERA, depth=5)
        self._depth = node.advertise(Image, TRUE_DEPTH, depth=5)
        self._points = node.advertise(PointCloud2, f"{TRUTH}/points")
        self._preview = node.advertise(Image, f"{TRUTH}/preview")
        self.publishers = [self._pose, self._info, self._depth, self._points, self._preview]

    def wants_depth(self) -> bool:
        return any(output.get_subscription_count() for output in (self._depth, self._points, self._preview))

    def publish(self, truth: Truth, header: Header) -> None:
        camera, depth_m, pose = truth
        if pose is not None:
            self._pose.publish(pose_message(pose, Header(stamp=header.stamp, frame_id=WORLD_FRAME)))
        if depth_m is None:
            return
        if camera:
            self._info.publish(camera_info_message(camera, header))
        if self._depth.get_subscription_count():
            self._depth.publish(image_message(depth_m, header))
        if camera and self._points.get_subscription_count():
            colour = np.broadcast_to(_CLOUD_RGB, (*depth_m.shape, 3))
            self._points.publish(
                cloud_message(colored_points(depth_m, colour, camera, _CLOUD_STRIDE), header)
            )
        if self._preview.get_subscription_count():
            self._preview.publish(image_message(colorize_depth(depth_m, in_metres=True), header))
