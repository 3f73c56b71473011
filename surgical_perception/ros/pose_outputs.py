"""The camera's pose, on odometry and /tf."""

import numpy as np
from geometry_msgs.msg import PoseWithCovariance, TwistWithCovariance
from nav_msgs.msg import Odometry
from std_msgs.msg import Header

from surgical_perception.ros.geometry_messages import pose_message, transform_message
from surgical_perception.ros.outputs import Output, Scene
from surgical_perception.ros.static_frames import TFMessage

ODOMETRY, TF, RESET = "odometry", "/tf", "odometry/reset"
_ORIGIN = "_origin"
_UNKNOWN = 1e6 * np.eye(6).ravel()  # The speed is not estimated, so a filter must not believe its zeros.


def _odometry(scene: Scene) -> Odometry | None:
    result, header = scene.result, scene.header
    if result.pose is None:
        return None
    pose = pose_message(result.pose, header).pose
    return Odometry(
        header=Header(stamp=header.stamp, frame_id=header.frame_id + _ORIGIN),
        child_frame_id=header.frame_id,
        pose=PoseWithCovariance(pose=pose, covariance=result.pose_covariance.ravel()),
        twist=TwistWithCovariance(covariance=_UNKNOWN),
    )


def _tf(scene: Scene) -> "TFMessage | None":
    """The origin is the camera's child, since a frame has one parent, and the camera's may be a robot's."""
    pose, header = scene.result.pose, scene.header
    if pose is None:
        return None
    return TFMessage(transforms=[transform_message(np.linalg.inv(pose), header, header.frame_id + _ORIGIN)])


POSE_OUTPUTS = {ODOMETRY: Output(Odometry, ("pose",), _odometry)}
if TFMessage:
    POSE_OUTPUTS[TF] = Output(TFMessage, ("pose",), _tf)
