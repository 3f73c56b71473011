"""Writes frames as a rosbag2 bag that appears only once it is whole."""

import os
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

import numpy as np
from rosbags.interfaces import Connection
from rosbags.rosbag2 import StoragePlugin, Writer

from surgical_perception.camera.calibration import Calibration, Matrix
from surgical_perception.errors import UserError, require_new
from surgical_perception.messages import topic_names
from surgical_perception.messages.fields import camera_info_fields, image_fields, pose_fields
from surgical_perception.sources.bag_storage import TYPES
from surgical_perception.sources.frame import Frame
from surgical_perception.sources.truth import rectified_truth

# Version 9 has QoS as a list, where Humble reads a string.
_METADATA_VERSION: Final = 8


class BagWriter:
    def __init__(self, writer: Writer, namespace: str, stereo: bool) -> None:
        self._writer, self._namespace = writer, namespace
        self._eyes = ("left/", "right/") if stereo else ("",)
        self._frame_id = f"{namespace[1:].replace('/', '_')}_optical_frame"
        self.connections: dict[str, Connection] = {}
        self.count = 0

    def write(self, frame: Frame) -> None:
        stamp_ns = topic_names.stamp_ns_at(frame.time_s)
        stamp = _make("builtin_interfaces/msg/Time", sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9)
        header, in_world = (
            _make("std_msgs/msg/Header", stamp=stamp, frame_id=name)
            for name in (self._frame_id, topic_names.WORLD_FRAME)
        )
        # A CameraInfo goes before its image, so that a subscriber has it in time.
        messages = {
            f"{eye}camera_info": _info(c, header)
            for eye, c in zip(self._eyes, frame.camera.eyes, strict=False)
        }
        for eye, view in zip(self._eyes, (frame.image, frame.right), strict=False):
            messages[f"{eye}image_raw"] = _image(view, header)
        camera, depth_m, pose = rectified_truth(frame)
        if pose is not None:
            messages[topic_names.TRUE_POSE] = _pose(pose, in_world)
        if depth_m is not None:
            if camera:
                messages[topic_names.TRUE_CAMERA] = _info(camera, header)
            messages[topic_names.TRUE_DEPTH] = _image(depth_m, header)
        for name, message in messages.items():
            topic, kind = f"{self._namespace}/{name}", message.__msgtype__
            if topic not in self.connections:
                self.connections[topic] = self._writer.add_connection(topic, kind, typestore=TYPES)
            self._writer.write(self.connections[topic], stamp_ns, TYPES.serialize_cdr(message, kind))
        self.count += 1


@contextmanager
def new_bag(
    out: Path, stereo: bool, storage: str = "sqlite3", camera: str = "/endoscope"
) -> Iterator[BagWriter]:
    """It is written in a hidden folder beside `out`, which any error removes, and then renamed."""
    namespace = f"/{camera.strip('/')}"
    if not re.fullmatch(r"(/[A-Za-z_][A-Za-z0-9_]*)+", namespace):
        raise UserError(f"{camera!r} is not a ROS namespace; give one such as /endoscope")
    require_new(out)
    if storage == "sqlite3" and set("?#%") & set(str(out.absolute())):  # rosbags puts it into a URI unquoted.
        raise UserError(
            f"the path of an sqlite3 bag cannot hold ?, # or %, as {out.absolute()} does; rename it"
        )
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".unfinished", f".{out.name}.", out.absolute().parent) as hidden:
            bag = Path(hidden, out.name)
            with Writer(
                bag, version=_METADATA_VERSION, storage_plugin=StoragePlugin[storage.upper()]
            ) as writer:
                writer.set_custom_data("written_by", "surgical_perception")
                yield BagWriter(writer, namespace, stereo)
            for file in bag.iterdir():  # or a power cut could leave the name without the data
                with file.open("rb") as written:
                    os.fsync(written.fileno())
            require_new(out)
            bag.rename(out)
    except (OSError, sqlite3.Error) as error:
        raise UserError(
            f"cannot write the bag {out}: {error}; check the disk's space and the folder's permissions"
        ) from error


def _make(kind: str, **fields: Any) -> Any:
    return TYPES.types[kind](**fields)


def _image(pixels: Any, header: Any) -> Any:
    content = np.ascontiguousarray(pixels).reshape(-1).view(np.uint8)
    return _make(topic_names.IMAGE, header=header, is_bigendian=0, data=content, **image_fields(pixels))


def _info(camera: Calibration, header: Any) -> Any:
    whole = _make(
        "sensor_msgs/msg/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False
    )
    fields = camera_info_fields(camera)
    return _make(topic_names.CAMERA_INFO, header=header, binning_x=0, binning_y=0, roi=whole, **fields)


def _pose(camera_to_world: Matrix, header: Any) -> Any:
    position, orientation = pose_fields(camera_to_world)
    pose = _make(
        "geometry_msgs/msg/Pose",
        position=_make("geometry_msgs/msg/Point", **position),
        orientation=_make("geometry_msgs/msg/Quaternion", **orientation),
    )
    return _make(topic_names.POSE, header=header, pose=pose)
