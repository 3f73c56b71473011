"""Turns a frame into the messages that are wanted, and reports why some do not come."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from std_msgs.msg import Header

from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.perception.checks.verdict import Check
from surgical_perception.perception.pipeline import Pipeline
from surgical_perception.ros.outputs import (
    DEPTH_OUTPUTS,
    FEATURE_OUTPUTS,
    METRIC,
    RELATIVE,
    STEREO_OUTPUTS,
    Output,
    Scene,
)
from surgical_perception.ros.parameters import ModelParameters
from surgical_perception.ros.pose_outputs import ODOMETRY, POSE_OUTPUTS
from surgical_perception.ros.report import Report
from surgical_perception.runtime.backbone import find_backbone
from surgical_perception.runtime.device import why_not_gpu
from surgical_perception.runtime.threads import choose_threads
from surgical_perception.sources import Camera, Frame, explain_one_eye
from surgical_perception.sources.image_decoding import stamp_ns_of

# The pipeline loads its models for a rig or for none. Each frame brings the real one.
_SOME_RIG = StereoCalibration.pinhole(640, 512, 500, 0.004)


class FrameHandler:
    def __init__(self, settings: ModelParameters, outputs: Mapping[str, Output], report: Report) -> None:
        self._outputs, self._report = outputs, report
        if settings.backbone:  # A name that the user gave must be right, needed or not.
            find_backbone(settings.backbone)
        self._has_depth = bool(DEPTH_OUTPUTS.keys() & outputs)
        self._has_tracks = bool(FEATURE_OUTPUTS.keys() & outputs)
        fields = self._fields_of(outputs)
        names = [name for name in ("depth", "instruments", "tracks", "anchors", "pose") if name in fields]
        self.pipeline = Pipeline(_SOME_RIG if settings.stereo else None, names, **settings.pipeline_options())
        self._tracked_stamp_ns: int | None = None
        report.set_problem("backbone", self.pipeline.missing)
        if settings.device == "auto":
            report.set_fact("gpu_passed_over", why_not_gpu() or "no")

    def messages(
        self, frame: Frame, header: Header, wanted: set[str], settings: ModelParameters
    ) -> list[tuple[str, Any]]:
        """All are built before any is sent. With none wanted, a rig is still checked."""
        camera = frame.camera if settings.stereo else Camera(frame.calibration, problem=frame.camera.problem)
        self._report_camera(frame, settings.stereo)
        pipeline = self.pipeline
        pipeline.calibration = camera.rig or camera.calibration
        pipeline.rig_checker.max_vertical_error = settings.max_vertical_error
        pipeline.rig_checker.max_scale_doubt = settings.max_scale_doubt
        pipeline.min_confidence = settings.min_confidence
        pipeline.view_checker.looks_for_two_eyes = settings.packing == "auto" and frame.right is None
        served = self._served(wanted, camera, settings.stereo)
        if not camera.rig:
            unserved = "nothing comes on odometry, which needs mode:=stereo"
            self._report.set_problem("pose", unserved if ODOMETRY in wanted and not settings.stereo else None)
        if not (served or camera.rig):
            expected = METRIC if settings.stereo or pipeline.is_metric else RELATIVE
            self._report_result(Check(), expected, wanted, settings)
            return []

        fields = self._fields_of(served)
        # Only depth tells whether colour may go with it.
        if not camera.rig and served & DEPTH_OUTPUTS.keys():
            fields.add("depth")
        eyes = frame.image, frame.right if camera.rig else None
        choose_threads(for_mono_network=not camera.rig and bool(fields & {"depth", "instruments"}))
        if served:
            pipeline.prepare(*eyes, fields)
        result, dt_s = pipeline.run(*eyes, fields), math.nan
        if camera.rig:
            cause = None if result.check.problem else result.pose_problem  # which is reported already
            self._report.set_problem("pose", cause and f"no pose: {cause}")
        if result.tracks:
            previous_ns, self._tracked_stamp_ns = self._tracked_stamp_ns, stamp_ns_of(header)
            dt_s = math.nan if previous_ns is None else (self._tracked_stamp_ns - previous_ns) / 1e9
            self._report.set_fact("tracks", len(result.tracks.ids))
        scene = Scene(result, camera, header, getattr(settings, "cloud_stride", 1), dt_s)
        prefix = METRIC if settings.stereo and not camera.rig else scene.depth_prefix
        self._report_result(result.check, prefix, wanted, settings)
        built = ((topic, output.build(scene)) for topic, output in self._outputs.items() if topic in served)
        return [(topic, message) for topic, message in built if message is not None]

    def _fields_of(self, topics: Iterable[str]) -> set[str]:
        return {field for topic in topics for field in self._outputs[topic].fields}

    def _served(self, wanted: set[str], camera: Camera, stereo: bool) -> set[str]:
        """Those that are worth any work."""
        if camera.rig:
            return wanted
        served = wanted - DEPTH_OUTPUTS.keys() - POSE_OUTPUTS.keys()
        if self.pipeline.mono_info and not stereo:
            prefix = METRIC if self.pipeline.is_metric else RELATIVE
            served |= {topic for topic in wanted - STEREO_OUTPUTS.keys() if topic.startswith(prefix)}
        return served

    def _report_camera(self, frame: Frame, stereo: bool) -> None:
        """Says why the frame lacks the calibration that the mode needs, if it does."""
        cause = frame.camera.problem
        if stereo:
            if frame.right is None:
                cause = f"the camera sends one image, not two eyes: {explain_one_eye(frame)}"
            self._report.set_problem("calibration", cause and f"no metres: {cause}", DiagnosticStatus.ERROR)
            return
        losses = ["no cloud, camera_info or metric depth"] * self._has_depth
        losses += ["features in raw pixels, with no camera_info"] * self._has_tracks
        self._report.set_problem(
            "calibration", None if frame.calibration else f"{', and '.join(losses)}: {cause}"
        )

    def _report_result(
        self, check: Check, prefix: str | None, wanted: set[str], settings: ModelParameters
    ) -> None:
        level = DiagnosticStatus.ERROR if check.problem else DiagnosticStatus.WARN
        self._report.set_problem("check", check.problem or check.warning, level, cause=check.cause)
        if settings.stereo:
            self._report.set_fact("vertical_px", f"{check.vertical_px:.2f}")
            self._report.set_fact("scale_doubt", f"{check.scale_doubt:.3f}")
        if not self._has_depth:
            return
        self._report.set_fact("output", prefix.rstrip("/") if prefix else "none")
        depth_topics, unserved = wanted & DEPTH_OUTPUTS.keys(), None
        if not settings.stereo and (stereo_only := wanted & STEREO_OUTPUTS.keys()):
            unserved = f"nothing comes on {min(stereo_only)}, which needs mode:=stereo"
        elif prefix and depth_topics and not any(topic.startswith(prefix) for topic in depth_topics):
            reason = "metric" if prefix == METRIC else "not metric for this camera"
            unserved = (
                f"nothing comes on {min(depth_topics)}, as the depth is {reason}; subscribe to {prefix}..."
            )
        self._report.set_problem("scale", unserved)
