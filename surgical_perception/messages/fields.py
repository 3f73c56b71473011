"""The fields of ROS messages, from and to this package's values, for both rclpy and bags."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from surgical_perception.camera.calibration import Calibration, Matrix


def image_fields(pixels: NDArray[Any]) -> dict[str, Any]:
    """rgb8 for HxWx3 uint8, mono8 for HxW uint8, or 32FC1 for HxW float32."""
    encoding = {("uint8", (3,)): "rgb8", ("uint8", ()): "mono8", ("float32", ()): "32FC1"}[
        pixels.dtype.name, pixels.shape[2:]
    ]
    height, width = pixels.shape[:2]
    return {"height": height, "width": width, "encoding": encoding, "step": pixels[0].nbytes}


def camera_info_fields(calibration: Calibration) -> dict[str, Any]:
    return {
        **{name: getattr(calibration, name) for name in ("width", "height", "distortion_model")},
        **{name.lower(): getattr(calibration, name).flatten() for name in "DKRP"},
    }


@lru_cache(maxsize=1)
def output_camera(calibration: Calibration) -> Calibration:
    # A right eye's P holds its offset from the left, but what one eye gives is in that eye's own frame.
    camera = calibration.rectified()
    return replace(camera, P=camera.K @ np.eye(3, 4))


def pose_fields(pose: Matrix) -> tuple[dict[str, float], dict[str, float]]:
    """A Point and a Quaternion."""
    # The quaternion is this matrix's leading eigenvector (Bar-Itzhack), which holds at half turns too.
    R, trace = pose[:3, :3], np.trace(pose[:3, :3])
    twist = (R - R.T)[[2, 0, 1], [1, 2, 0]]
    symmetric = np.block([[R + R.T - trace * np.eye(3), twist[:, None]], [twist, trace]])
    quaternion = np.linalg.eigh(symmetric)[1][:, -1]
    quaternion *= np.copysign(1, quaternion[3])
    position = dict(zip("xyz", pose[:3, 3].tolist(), strict=True))
    return position, dict(zip("xyzw", quaternion.tolist(), strict=True))


def pose_from_message(message: Any) -> Matrix:
    """4x4, from a PoseStamped."""
    at, q = message.pose.position, message.pose.orientation
    axis = np.array([q.x, q.y, q.z])
    sine = np.linalg.norm(axis)
    pose = np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(axis * 2 * np.arctan2(sine, q.w) / (sine or 1))[0]
    pose[:3, 3] = at.x, at.y, at.z
    return pose
