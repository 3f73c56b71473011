"""CameraInfo, pose, transform, outline, DisparityImage and PointCloud2 messages."""

from collections.abc import Collection
from typing import Any

import numpy as np
from geometry_msgs.msg import (
    Point,
    Point32,
    Polygon,
    PolygonStamped,
    Pose,
    PoseStamped,
    Quaternion,
    Transform,
    TransformStamped,
    Vector3,
)
from numpy.typing import NDArray
from sensor_msgs.msg import CameraInfo, PointCloud2, PointField, RegionOfInterest
from std_msgs.msg import Header
from stereo_msgs.msg import DisparityImage

from surgical_perception.camera.calibration import Calibration, Matrix
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.messages.fields import camera_info_fields, pose_fields
from surgical_perception.ros.image_messages import fill_data, image_message

_NEAREST_M = 0.015
_FIELD_TYPES = {"float32": PointField.FLOAT32, "uint32": PointField.UINT32}


def cloud_row(names: str, whole_numbers: Collection[str] = ()) -> np.dtype[Any]:
    """A point's record, from its fields' names with spaces between."""
    return np.dtype([(name, np.uint32 if name in whole_numbers else np.float32) for name in names.split()])


# By PCL's convention, rgb is the bytes blue, green, red and one spare, declared as a float.
_COLORED_POINT = cloud_row("x y z rgb")


def camera_info_message(calibration: Calibration, header: Header) -> CameraInfo:
    fields = camera_info_fields(calibration)
    return CameraInfo(header=header, d=fields.pop("d").tolist(), **fields)


def pose_message(camera_to_world: Matrix, header: Header) -> PoseStamped:
    position, orientation = pose_fields(camera_to_world)
    return PoseStamped(
        header=header, pose=Pose(position=Point(**position), orientation=Quaternion(**orientation))
    )


def transform_message(child_to_parent: Matrix, parent: Header, child: str) -> TransformStamped:
    position, orientation = pose_fields(child_to_parent)
    transform = Transform(translation=Vector3(**position), rotation=Quaternion(**orientation))
    return TransformStamped(header=parent, child_frame_id=child, transform=transform)


def outline_message(pixels: np.ndarray) -> PolygonStamped:
    return PolygonStamped(polygon=Polygon(points=[Point32(x=x, y=y) for x, y in pixels.tolist()]))


def disparity_message(
    disparity: NDArray[np.float32], rig: StereoCalibration, header: Header, is_metric: bool
) -> DisparityImage:
    """The message wants the principal points' offset taken off, and unknowns below its min_disparity."""
    adjusted = disparity - np.float32(rig.disparity_at_infinity_px)
    np.fmax(adjusted, -1, out=adjusted)  # NaN becomes -1
    return DisparityImage(
        header=header,
        image=image_message(adjusted, header),
        f=rig.focal_px,
        t=rig.baseline_m if is_metric else np.nan,  # so that f * t / d gives no metres either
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
    across = (np.arange(0, camera.width, stride) - cx) / fx
    down = (np.arange(0, camera.height, stride) - cy) / fy
    np.multiply(z, across.astype(np.float32), out=points["x"])
    np.multiply(z, down.astype(np.float32)[:, None], out=points["y"])
    points["z"] = z
    points["rgb"] = 0
    point_bytes = points.view(np.uint8).reshape(*z.shape, -1)
    for channel in range(3):
        point_bytes[..., 14 - channel] = rgb[::stride, ::stride, channel]
    return points
