"""Every output topic: its type, the fields of a result that it needs, and how its message is built."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header
from stereo_msgs.msg import DisparityImage

from surgical_perception.camera.disparity import relative_depth
from surgical_perception.messages.fields import output_camera
from surgical_perception.perception.fill import fill_holes
from surgical_perception.pictures import colorize_depth, draw_tracks
from surgical_perception.ros.geometry_messages import (
    camera_info_message,
    cloud_message,
    cloud_row,
    colored_points,
    disparity_message,
)
from surgical_perception.ros.image_messages import image_message
from surgical_perception.sources import Camera

if TYPE_CHECKING:
    from surgical_perception.perception.result import Result

METRIC, RELATIVE = "depth/", "relative_depth/"
MATCHES, FEATURE_INFO, FEATURE_PREVIEW = "features/matches", "features/camera_info", "features/preview"
INSTRUMENTS = "instruments/mask"
FEATURE_ROW = cloud_row("x y z u v u_prev v_prev dt u_right v_right id age score", ("id", "age"))


@dataclass(frozen=True)
class Scene:
    """All that a frame's messages are built from."""

    result: Result
    camera: Camera
    header: Header
    cloud_stride: int
    dt_s: float  # since the last frame that was tracked

    @property
    def depth_prefix(self) -> str | None:
        """Where this frame's depth belongs, if it has any."""
        check = self.result.check
        if check.problem:
            return RELATIVE if check.allows_disparity else None
        return METRIC if self.result.is_metric else RELATIVE

    @cached_property
    def depth(self) -> np.ndarray | None:
        """What goes under that prefix."""
        result = self.result
        if self.camera.rig and result.check.problem and result.disparity is not None:
            return relative_depth(self.camera.rig, result.disparity, result.check.vertical_px)
        return result.depth


class Output(NamedTuple):
    kind: Any
    fields: tuple[str, ...]
    build: Callable[[Scene], Any]  # It gives None where the frame has nothing for this topic.


def _image(scene: Scene, pixels: np.ndarray | None) -> Image | None:
    return None if pixels is None else image_message(pixels, scene.header)


def _camera_info(scene: Scene) -> CameraInfo | None:
    camera = scene.camera.calibration
    return camera and camera_info_message(output_camera(camera), scene.header)


def _points(scene: Scene) -> PointCloud2 | None:
    if scene.depth is None or not scene.camera.calibration:
        return None
    camera = output_camera(scene.camera.calibration)
    return cloud_message(
        colored_points(scene.depth, scene.result.image, camera, scene.cloud_stride), scene.header
    )


def _preview(scene: Scene) -> Image | None:
    if scene.depth is None:
        return None
    return _image(scene, colorize_depth(scene.depth, in_metres=scene.depth_prefix == METRIC))


def _disparity(scene: Scene) -> DisparityImage | None:
    result, rig = scene.result, scene.camera.rig
    if result.disparity is None or not rig or not scene.depth_prefix:
        return None
    return disparity_message(result.disparity, rig, scene.header, not result.check.problem)


def _filled(scene: Scene) -> Image | None:
    depth, mono_depth = scene.result.depth, scene.result.mono_depth
    if depth is None or mono_depth is None or not scene.camera.rig or scene.depth_prefix != METRIC:
        return None
    return _image(scene, fill_holes(depth, mono_depth))


def _tissue(scene: Scene) -> Image | None:
    if scene.depth is None or scene.result.instruments is None:
        return None
    return _image(scene, np.where(scene.result.instruments, np.float32("nan"), scene.depth))


def _instruments(scene: Scene) -> Image | None:
    mask = scene.result.instruments
    return None if mask is None else _image(scene, mask.view(np.uint8) * np.uint8(255))


def _matches(scene: Scene) -> PointCloud2:
    tracks = scene.result.tracks
    assert tracks
    rows = np.empty(len(tracks.ids), FEATURE_ROW)
    rows["x"], rows["y"], rows["z"] = tracks.xyz.T
    rows["u"], rows["v"] = tracks.points.T
    rows["u_prev"], rows["v_prev"] = tracks.points_prev.T
    rows["u_right"], rows["v_right"] = tracks.points_right.T
    rows["dt"] = np.where(np.isnan(rows["u_prev"]), np.nan, scene.dt_s)
    rows["id"], rows["age"], rows["score"] = tracks.ids, tracks.ages, tracks.scores
    return cloud_message(rows[None], scene.header)


def _drawn_tracks(scene: Scene) -> Image | None:
    tracks = scene.result.tracks
    assert tracks
    return _image(scene, draw_tracks(tracks.image, tracks.points, tracks.points_prev, tracks.ages))


def _depth_group(prefix: str) -> dict[str, Output]:
    # A stale rig's relative depth is made from its disparity.
    depth = ("depth",) if prefix == METRIC else ("depth", "disparity")

    def there(build: Callable[[Scene], Any]) -> Callable[[Scene], Any]:
        return lambda scene: build(scene) if scene.depth_prefix == prefix else None

    def there_or_withheld(build: Callable[[Scene], Any]) -> Callable[[Scene], Any]:
        """What holds no metres still comes for a rig whose metres are withheld."""
        if prefix == RELATIVE:
            return there(build)
        return lambda scene: build(scene) if scene.camera.rig or scene.depth_prefix == METRIC else None

    group = {
        "image": Output(Image, depth, there(lambda scene: _image(scene, scene.depth))),
        "tissue": Output(Image, (*depth, "instruments"), there(_tissue)),
        "color": Output(
            Image, ("image",), there_or_withheld(lambda scene: _image(scene, scene.result.image))
        ),
        "camera_info": Output(CameraInfo, (), there_or_withheld(_camera_info)),
        "points": Output(PointCloud2, (*depth, "image"), there(_points)),
        "preview": Output(Image, depth, there_or_withheld(_preview)),
    }
    return {prefix + name: output for name, output in group.items()}


STEREO_OUTPUTS = {
    METRIC + "disparity": Output(DisparityImage, ("disparity",), _disparity),
    METRIC + "confidence": Output(
        Image, ("confidence",), lambda scene: _image(scene, scene.result.confidence)
    ),
    METRIC + "filled": Output(Image, ("depth", "mono_depth"), _filled),
}
DEPTH_OUTPUTS = _depth_group(METRIC) | _depth_group(RELATIVE) | STEREO_OUTPUTS
INSTRUMENT_OUTPUTS = {INSTRUMENTS: Output(Image, ("instruments",), _instruments)}
FEATURE_OUTPUTS = {
    MATCHES: Output(PointCloud2, ("tracks",), _matches),
    FEATURE_INFO: Output(CameraInfo, (), _camera_info),
    FEATURE_PREVIEW: Output(Image, ("tracks", "image"), _drawn_tracks),
}
