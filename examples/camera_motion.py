"""The camera's motion, from depth_node's depth and feature_node's tracks. See docs/slam.md.

python examples/camera_motion.py --ros-args -r __ns:=/endoscope
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import rclpy
from geometry_msgs.msg import PoseStamped
from numpy.typing import NDArray
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import Header

Array = NDArray[Any]
MIN_TRACKS = 30
MAX_ERROR = 0.003  # of a reprojected point, as a share of the focal length
MAX_WAITING = 30  # messages by which one node may lag the other


@dataclass(frozen=True)
class Keyframe:
    ids: Array
    points: Array  # Nx3, metres, in the origin's frame
    camera: Array  # 3x3


def stamp_of(header: Header) -> int:
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec)


def read_tracks(cloud: PointCloud2) -> Array:
    types = {PointField.FLOAT32: "<f4", PointField.UINT32: "<u4"}
    layout: Any = {field.name: (types[field.datatype], field.offset) for field in cloud.fields}
    return np.frombuffer(cloud.data, np.dtype(layout))


def lift(tracks: Array, depth: Image, camera: Array, pose: Array) -> Keyframe:
    """The tracks that have a depth, as points seen from `pose`."""
    metres = np.frombuffer(depth.data, "<f4").reshape(depth.height, -1)
    u, v = tracks["u"], tracks["v"]
    rows, columns = np.rint([v, u]).astype(int)
    z = metres[rows.clip(0, depth.height - 1), columns.clip(0, depth.width - 1)]
    points = (np.linalg.inv(camera) @ [u * z, v * z, z]).T
    known = np.isfinite(z)
    return Keyframe(tracks["id"][known], points[known] @ pose[:3, :3].T + pose[:3, 3], camera)


def locate(keyframe: Keyframe, tracks: Array) -> Array | None:
    """The 4x4 pose from camera to origin, or None if too few tracks agree on one."""
    # Ids hold over any number of dropped frames, where u_prev reaches back only one tracked frame.
    _, then, now = np.intersect1d(keyframe.ids, tracks["id"], return_indices=True)
    if len(now) < MIN_TRACKS:
        return None
    pixels = np.column_stack([tracks["u"], tracks["v"]])[now].astype(float)
    camera = keyframe.camera
    found, turn, shift, inliers = cv2.solvePnPRansac(
        keyframe.points[then], pixels, camera, None, reprojectionError=MAX_ERROR * camera[0, 0]
    )
    if not found or len(inliers) < max(MIN_TRACKS, len(now) / 2):
        return None
    return np.linalg.inv(np.block([[cv2.Rodrigues(turn)[0], shift], [0, 0, 0, 1]]))


class CameraMotion(Node):
    def __init__(self) -> None:
        super().__init__("camera_motion")
        self.camera: Array | None = None
        self.keyframe: Keyframe | None = None
        self.origins = 0
        self.depths: dict[int, Image] = {}  # by stamp
        self.tracks: dict[int, Array] = {}
        self.poses = self.create_publisher(PoseStamped, "camera_pose", 10)
        self.create_subscription(CameraInfo, "depth/camera_info", self.on_info, 5)
        self.create_subscription(Image, "depth/image", self.on_depth, 5)
        self.create_subscription(PointCloud2, "features/matches", self.on_matches, 5)

    def on_info(self, info: CameraInfo) -> None:
        self.camera = np.reshape(info.k, (3, 3))
        if not self.keyframe:  # the first one may come after its depth
            self.renew_keyframe(info.header)

    def on_depth(self, depth: Image) -> None:
        self.keep(self.depths, stamp_of(depth.header), depth)
        self.renew_keyframe(depth.header)

    def on_matches(self, cloud: PointCloud2) -> None:
        stamp, tracks = stamp_of(cloud.header), read_tracks(cloud)
        self.keep(self.tracks, stamp, tracks)
        if not tracks["age"].any():  # all tracks began again, and a restarted feature_node reuses ids
            self.keyframe, self.tracks = None, {stamp: tracks}
        if self.keyframe and (pose := locate(self.keyframe, tracks)) is not None:
            self.publish(pose, cloud.header)
        self.renew_keyframe(cloud.header)

    def keep(self, waiting: dict[int, Any], stamp: int, content: Any) -> None:
        if waiting and stamp < max(waiting):  # time jumped back, so old stamps may come again
            self.depths.clear()
            self.tracks.clear()
        waiting[stamp] = content
        if len(waiting) > MAX_WAITING:
            del waiting[min(waiting)]

    def renew_keyframe(self, header: Header) -> None:
        """Each node drops other frames, and only a frame that both published can be a keyframe."""
        stamp = stamp_of(header)
        if self.camera is None or stamp not in self.depths or stamp not in self.tracks:
            return
        tracks, depth, camera = self.tracks[stamp], self.depths[stamp], self.camera
        if self.keyframe and (pose := locate(self.keyframe, tracks)) is not None:
            # A new keyframe inherits its pose's error, so it waits until half of the tracks are new.
            fresh = lift(tracks, depth, camera, pose)
            if len(fresh.ids) >= MIN_TRACKS and np.isin(fresh.ids, self.keyframe.ids).mean() < 0.5:
                self.keyframe = fresh
        elif len((first := lift(tracks, depth, camera, np.eye(4))).ids) >= MIN_TRACKS:
            # The motion since the last pose is unknown, so poses go on in a frame with a new name.
            self.keyframe, self.origins = first, self.origins + 1
            self.publish(np.eye(4), header)

    def publish(self, pose: Array, header: Header) -> None:
        message = PoseStamped(header=Header(stamp=header.stamp, frame_id=f"origin_{self.origins}"))
        p, q = message.pose.position, message.pose.orientation
        turn = cv2.Rodrigues(pose[:3, :3])[0].ravel()
        half_angle = np.linalg.norm(turn) / 2
        p.x, p.y, p.z = pose[:3, 3].tolist()
        q.x, q.y, q.z = (turn / 2 * np.sinc(half_angle / np.pi)).tolist()
        q.w = float(np.cos(half_angle))
        self.poses.publish(message)


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(CameraMotion())
