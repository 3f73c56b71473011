"""Depth from an endoscope's images."""

from collections.abc import Iterator
from typing import Any, ClassVar

from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header

from surgical_perception.pictures import colorize_depth
from surgical_perception.ros.camera_input import View
from surgical_perception.ros.geometry_messages import (
    camera_info_message,
    cloud_message,
    colored_points,
    output_camera,
)
from surgical_perception.ros.image_messages import image_message
from surgical_perception.ros.parameters import DepthParameters
from surgical_perception.ros.perception_node import PerceptionNode

METRIC, RELATIVE = "depth/", "relative_depth/"
_TYPES = {"image": Image, "camera_info": CameraInfo, "color": Image, "points": PointCloud2, "preview": Image}


class DepthNode(PerceptionNode[DepthParameters]):
    PARAMETERS = DepthParameters
    OUTPUTS: ClassVar = {
        prefix + name: kind for prefix in (METRIC, RELATIVE) for name, kind in _TYPES.items()
    }

    def load(self) -> str:
        from surgical_perception.perception.mono_depth import MonoDepth  # torch loads off the executor

        settings = self.settings
        self._model = MonoDepth(
            weights=settings.weights or None,
            backbone=settings.backbone or None,
            device=settings.device,
            compile=settings.compile,
        )
        return str(self._model.device)

    def process(self, view: View, header: Header, wanted: set[str]) -> Iterator[tuple[str, Any]]:
        self._model.calibration = view.calibration
        prefix = METRIC if self._model.is_metric else RELATIVE
        self._report_limits(view, prefix, wanted)
        names = {topic.removeprefix(prefix) for topic in wanted if topic.startswith(prefix)}
        if view.calibration is None:
            names -= {"camera_info", "points"}
        if names:
            yield from ((prefix + name, message) for name, message in self._messages(view, header, names))

    def _messages(self, view: View, header: Header, names: set[str]) -> Iterator[tuple[str, Any]]:
        result = self._model(view.image)
        camera = view.calibration and output_camera(view.calibration)
        if "image" in names:
            yield "image", image_message(result.depth, header)
        if camera and "camera_info" in names:
            yield "camera_info", camera_info_message(camera, header)
        if "color" in names:
            yield "color", image_message(result.image, header)
        if camera and "points" in names:
            points = colored_points(result.depth, result.image, camera, self.settings.cloud_stride)
            yield "points", cloud_message(points, header)
        if "preview" in names:
            yield "preview", image_message(colorize_depth(result.depth), header)

    def _report_limits(self, view: View, prefix: str, wanted: set[str]) -> None:
        self.report.set_fact("output", prefix.rstrip("/"))
        cause = view.calibration_problem
        self.report.set_problem("calibration", cause and f"no cloud, camera_info or metric depth: {cause}")
        unserved = None
        if wanted and not any(topic.startswith(prefix) for topic in wanted):
            reason = "metric" if prefix == METRIC else "not metric for this camera"
            unserved = f"nothing comes on {min(wanted)}, as the depth is {reason}; subscribe to {prefix}..."
        self.report.set_problem("scale", unserved)
