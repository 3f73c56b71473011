"""CameraInfo, DisparityImage and PointCloud2 messages."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sensor_msgs.msg import CameraInfo, PointCloud2, PointField, RegionOfInterest
from std_msgs.msg import Header
from stereo_msgs.msg import DisparityImage

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.ros.image_messages import fill_data, image_message

_NEAREST_M = 0.015
_FIELD_TYPES = {"float32": PointField.FLOAT32, "uint32": PointField.UINT32}
# By PCL's convention, rgb is the bytes blue, green, red and one spare, declared as a float.
_COLORED_POINT = np.dtype([(name, np.float32) for name in ("x", "y", "z", "rgb")])


def calibration_from_message(info: CameraInfo) -> Calibration:
    """The camera of the images that come with `info`, after its region of interest and binning."""
    if not info.k.any():
        raise UserError("K is all zeros, as from an uncalibrated camera")
    # Single-camera drivers often leave what they do not use empty.
    distorted = any(info.d) or info.distortion_model == "equidistant"
    calibration = Calibration(
        info.width,
        info.height,
        K=info.k,
        D=np.array(info.d) if distorted else np.zeros(5),
        R=info.r if info.r.any() else np.eye(3),
        P=info.p if info.p.any() else np.column_stack([info.k.reshape(3, 3), np.zeros(3)]),
        distortion_model=info.distortion_model if distorted else "plumb_bob",
    )
    roi = info.roi
    if roi.width or roi.height:
        calibration = calibration.cropped(roi.x_offset, roi.y_offset, roi.width, roi.height)
    return calibration.binned(info.binning_x or 1, info.binning_y or 1)


@lru_cache(maxsize=1)
def output_camera(calibration: Calibration) -> Calibration:
    # A right eye's P holds its offset from the left, but what one eye gives is in that eye's own frame.
    camera = calibration.rectified()
    return replace(camera, P=camera.K @ np.eye(3, 4))


def camera_info_message(calibration: Calibration, header: Header) -> CameraInfo:
    return CameraInfo(
        header=header,
        width=calibration.width,
        height=calibration.height,
        distortion_model=calibration.distortion_model,
        d=calibration.D.tolist(),
        k=calibration.K.flatten(),
        r=calibration.R.flatten(),
        p=calibration.P.flatten(),
    )


def disparity_message(
    disparity: NDArray[np.float32], rig: StereoCalibration, header: Header
) -> DisparityImage:
    """The message wants the principal points' offset taken off, and unknowns below its min_disparity."""
    adjusted = disparity - np.float32(rig.disparity_at_infinity_px)
    np.fmax(adjusted, -1, out=adjusted)  # NaN becomes -1
    return DisparityImage(
        header=header,
        image=image_message(adjusted, header),
        f=rig.focal_px,
        t=rig.baseline_m,
        valid_window=RegionOfInterest(width=rig.width, height=rig.height),
        min_disparity=0.0,
        max_disparity=max(rig.focal_px * rig.baseline_m / _NEAREST_M, float(adjusted.max())),
        delta_d=1 / 16,  # nominal: the disparities are not quantised
    )


def cloud_message(points: NDArray[Any], header: Header) -> PointCloud2:
    """From a 2-D array of records, which may hold NaN."""
    fields = [
        PointField(name=name, offset=offset, datatype=_FIELD_TYPES[dtype.name], count=1)
        for name, (dtype, offset, *_) in (points.dtype.fields or {}).items()
    ]
    height, width = points.shape
    message = PointCloud2(header=header, height=height, width=width, fields=fields, is_dense=False)
    message.point_step, message.row_step = points.itemsize, points.itemsize * width
    fill_data(message, points)
    return message


def colored_points(
    depth: NDArray[np.float32], rgb: NDArray[np.uint8], camera: Calibration, stride: int
) -> NDArray[Any]:
    """A record for every `stride`-th pixel of a rectified image, in the optical frame."""
    z = depth[::stride, ::stride]
    (fx, _, cx, _), (_, fy, cy, _), _ = camera.P
    points = np.empty(z.shape, _COLORED_POINT)
    np.multiply(z, ((np.arange(0, camera.width, stride) - cx) / fx).astype(np.float32), out=points["x"])
    np.multiply(
        z, ((np.arange(0, camera.height, stride) - cy) / fy).astype(np.float32)[:, None], out=points["y"]
    )
    points["z"] = z
    points["rgb"] = 0
    point_bytes = points.view(np.uint8).reshape(*z.shape, -1)
    for channel in range(3):
        point_bytes[..., 14 - channel] = rgb[::stride, ::stride, channel]
    return points
