"""Depth from an endoscope's images."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header
from stereo_msgs.msg import DisparityImage

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.disparity import relative_depth
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.perception.verdict import Check
from surgical_perception.pictures import colorize_depth
from surgical_perception.ros.geometry_messages import (
    camera_info_message,
    cloud_message,
    colored_points,
    disparity_message,
)
from surgical_perception.ros.image_messages import image_message
from surgical_perception.ros.parameters import DepthParameters
from surgical_perception.ros.perception_node import PerceptionNode
from surgical_perception.sources import Frame
from surgical_perception.sources.message_fields import output_camera

if TYPE_CHECKING:
    from surgical_perception.perception.mono_depth import MonoDepth
    from surgical_perception.runtime.runner import Runner

METRIC, RELATIVE = "depth/", "relative_depth/"
_TYPES = {"image": Image, "camera_info": CameraInfo, "color": Image, "points": PointCloud2, "preview": Image}
_STEREO_TYPES = {"disparity": DisparityImage, "confidence": Image, "filled": Image}
_IN_METRES = {"image", "points", "filled"}

# By topic, the most urgent first.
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
            **settings.model_options(),
        )
        return self._stereo.runner, {"working_px": settings.working_px}

    @cached_property
    def _mono(self) -> MonoDepth:
        """In stereo mode, only depth/filled needs it."""
        from surgical_perception.perception.mono_depth import MonoDepth

        return MonoDepth(weights=self.settings.weights or None, **self.settings.model_options())

    def process(self, frame: Frame, header: Header, wanted: set[str]) -> Iterator[tuple[str, Any]]:
        self.report_camera(frame, "no cloud, camera_info or metric depth")
        run = self._run_stereo if self.settings.stereo else self._run_mono
        prefix, builders = run(frame, header, wanted)
        self._report_output(prefix, wanted)
        yield from ((topic, build()) for topic, build in builders.items() if topic in wanted)

    def _run_mono(self, frame: Frame, header: Header, wanted: set[str]) -> tuple[str, _Builders]:
        self._mono.calibration = frame.calibration
        self._mono.checker.looks_for_two_eyes = self.settings.packing == "auto" and frame.right is None
        prefix = METRIC if self._mono.is_metric else RELATIVE
        names = _TYPES if frame.calibration else ("image", "color", "preview")
        if not any(prefix + name in wanted for name in names):
            self.report_check(Check())
            return prefix, {}
        result = self._mono(frame.image)
        self.report_check(result.check)
        if result.check.problem:
            return prefix, {}
        return prefix, self._builders(prefix, result.depth, result.image, frame.calibration, header)

    def _run_stereo(self, frame: Frame, header: Header, wanted: set[str]) -> tuple[str, _Builders]:
        from surgical_perception.perception.fill import fill_holes

        if not (rig := frame.rig) or frame.right is None:
            return METRIC, {}
        self._stereo.rig = rig
        self.set_limits(self._stereo.checker)
        result = self._stereo(frame.image, frame.right)
        check, depth, image = result.check, result.depth, result.image
        self.report_check(check)
        builders = self._builders(METRIC, depth, image, rig.left, header) | {
            METRIC + "disparity": lambda: disparity_message(result.disparity, rig, header, not check.problem),
            METRIC + "confidence": lambda: image_message(result.confidence, header),
            METRIC + "filled": lambda: image_message(fill_holes(depth, self._mono(image).depth), header),
        }
        if not check.problem:
            return METRIC, builders
        withheld = _IN_METRES if check.allows_disparity else {*_IN_METRES, "disparity"}
        builders = {topic: build for topic, build in builders.items() if topic[len(METRIC) :] not in withheld}
        if not check.allows_disparity:
            return METRIC, builders
        shape = relative_depth(rig, result.disparity, check.vertical_px)
        return RELATIVE, self._builders(RELATIVE, shape, image, rig.left, header) | builders

    def _builders(
        self,
        prefix: str,
        depth: np.ndarray,
        image: np.ndarray,
        calibration: Calibration | None,
        header: Header,
    ) -> _Builders:
        builders: _Builders = {"image": lambda: image_message(depth, header)}
        builders["color"] = lambda: image_message(image, header)
        if calibration:
            camera, stride = output_camera(calibration), self.settings.cloud_stride
            builders["camera_info"] = lambda: camera_info_message(camera, header)
            builders["points"] = lambda: cloud_message(colored_points(depth, image, camera, stride), header)
        builders["preview"] = lambda: image_message(colorize_depth(depth), header)
        return {prefix + name: build for name, build in builders.items()}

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
