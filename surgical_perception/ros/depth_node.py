"""Depth from an endoscope's images."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header
from stereo_msgs.msg import DisparityImage

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.pictures import colorize_depth
from surgical_perception.ros.camera_input import View
from surgical_perception.ros.geometry_messages import (
    camera_info_message,
    cloud_message,
    colored_points,
    disparity_message,
)
from surgical_perception.ros.image_messages import image_message
from surgical_perception.ros.parameters import DepthParameters
from surgical_perception.ros.perception_node import PerceptionNode
from surgical_perception.sources.message_fields import output_camera

if TYPE_CHECKING:
    from surgical_perception.perception.mono_depth import MonoDepth, MonoDepthResult
    from surgical_perception.perception.stereo_depth import StereoDepthResult
    from surgical_perception.runtime.runner import Runner

METRIC, RELATIVE = "depth/", "relative_depth/"
_TYPES = {"image": Image, "camera_info": CameraInfo, "color": Image, "points": PointCloud2, "preview": Image}
_STEREO_TYPES = {"disparity": DisparityImage, "confidence": Image, "filled": Image}
_IN_METRES = {"image", "points", "disparity", "filled"}

# By name, the most urgent first.
_Builders = dict[str, Callable[[], Any]]


class DepthNode(PerceptionNode[DepthParameters]):
    PARAMETERS = DepthParameters
    OUTPUTS: ClassVar = {
        **{METRIC + name: kind for name, kind in (_TYPES | _STEREO_TYPES).items()},
        **{RELATIVE + name: kind for name, kind in _TYPES.items()},
    }

    def load(self) -> tuple[Runner, dict[str, object]]:
        # torch loads here, off the executor.
        from surgical_perception.perception.stereo_depth import StereoDepth
        from surgical_perception.runtime.weights import load_depth_weights

        settings = self.settings
        if not settings.stereo:
            return self._mono.runner, {}
        if settings.weights:
            load_depth_weights(settings.weights)
        self._stereo = StereoDepth(
            StereoCalibration.pinhole(640, 512, 500, 0.004),  # each frame brings the real one
            weights=settings.matcher_weights or None,
            working_px=settings.working_px,
            max_vertical_error=settings.max_vertical_error,
            **settings.model_options(),
        )
        return self._stereo.runner, {"working_px": settings.working_px}

    @cached_property
    def _mono(self) -> MonoDepth:
        """In stereo mode, only depth/filled needs it."""
        from surgical_perception.perception.mono_depth import MonoDepth

        return MonoDepth(weights=self.settings.weights or None, **self.settings.model_options())

    def process(self, view: View, header: Header, wanted: set[str]) -> Iterator[tuple[str, Any]]:
        run = self._run_stereo if self.settings.stereo else self._run_mono
        prefix, builders = run(view, header, wanted)
        self._report_output(prefix, wanted)
        yield from ((prefix + name, build()) for name, build in builders.items() if prefix + name in wanted)

    def _run_mono(self, view: View, header: Header, wanted: set[str]) -> tuple[str, _Builders]:
        cause = view.calibration_problem
        self.report.set_problem("calibration", cause and f"no cloud, camera_info or metric depth: {cause}")
        self._mono.calibration = view.calibration
        prefix = METRIC if self._mono.is_metric else RELATIVE
        names = _TYPES if view.calibration else ("image", "color", "preview")
        if not any(prefix + name in wanted for name in names):
            return prefix, {}
        return prefix, self._builders(self._mono(*view.images), view.calibration, header)

    def _run_stereo(self, view: View, header: Header, wanted: set[str]) -> tuple[str, _Builders]:
        from surgical_perception.perception.fill import fill_holes

        if not (rig := view.rig):
            self.report_rig(view, None)
            return METRIC, {}
        self._stereo.rig = rig
        self._stereo.checker.max_vertical_error = self.settings.max_vertical_error
        result = self._stereo(*view.images)
        self.report_rig(view, result.check)
        builders: _Builders = {
            **self._builders(result, rig.left, header),
            "disparity": lambda: disparity_message(result.disparity, rig, header),
            "confidence": lambda: image_message(result.confidence, header),
            "filled": lambda: image_message(fill_holes(result.depth, self._mono(result.image).depth), header),
        }
        withheld = _IN_METRES if result.check.problem else ()
        return METRIC, {name: build for name, build in builders.items() if name not in withheld}

    def _builders(
        self, result: MonoDepthResult | StereoDepthResult, calibration: Calibration | None, header: Header
    ) -> _Builders:
        builders: _Builders = {"image": lambda: image_message(result.depth, header)}
        builders["color"] = lambda: image_message(result.image, header)
        if calibration:
            camera, stride = output_camera(calibration), self.settings.cloud_stride
            builders["camera_info"] = lambda: camera_info_message(camera, header)
            builders["points"] = lambda: cloud_message(
                colored_points(result.depth, result.image, camera, stride), header
            )
        builders["preview"] = lambda: image_message(colorize_depth(result.depth), header)
        return builders

    def _report_output(self, prefix: str, wanted: set[str]) -> None:
        self.report.set_fact("output", prefix.rstrip("/"))
        stereo_only = set() if self.settings.stereo else wanted & {METRIC + name for name in _STEREO_TYPES}
        unserved = None
        if stereo_only:
            unserved = f"nothing comes on {min(stereo_only)}, which needs mode:=stereo"
        elif wanted and not any(topic.startswith(prefix) for topic in wanted):
            reason = "metric" if prefix == METRIC else "not metric for this camera"
            unserved = f"nothing comes on {min(wanted)}, as the depth is {reason}; subscribe to {prefix}..."
        self.report.set_problem("scale", unserved)
