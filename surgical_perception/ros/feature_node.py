"""Tracked features from an endoscope's images."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header

from surgical_perception.pictures import draw_tracks
from surgical_perception.ros.geometry_messages import camera_info_message, cloud_message
from surgical_perception.ros.image_messages import image_message
from surgical_perception.ros.parameters import FeatureParameters
from surgical_perception.ros.perception_node import PerceptionNode
from surgical_perception.sources import Camera, Frame
from surgical_perception.sources.image_decoding import stamp_ns_of
from surgical_perception.sources.message_fields import output_camera

if TYPE_CHECKING:
    from surgical_perception.perception.tracker import Tracks
    from surgical_perception.runtime.runner import Runner

MATCHES, INFO, PREVIEW = "features/matches", "features/camera_info", "features/preview"
_FIELDS = ("x", "y", "z", "u", "v", "u_prev", "v_prev", "dt", "u_right", "v_right", "id", "age", "score")
ROW = np.dtype([(name, np.uint32 if name in ("id", "age") else np.float32) for name in _FIELDS])


class FeatureNode(PerceptionNode[FeatureParameters]):
    PARAMETERS = FeatureParameters
    OUTPUTS: ClassVar = {MATCHES: PointCloud2, INFO: CameraInfo, PREVIEW: Image}
    _tracked_stamp_ns: int | None = None

    def load(self) -> tuple[Runner, dict[str, object]]:
        from surgical_perception.perception.tracker import Tracker  # torch loads off the executor

        settings = self.settings
        self._tracker = Tracker(
            weights=settings.weights or None,
            max_tracks=settings.max_tracks,
            working_px=settings.tracking_px,
            **settings.model_options(),
        )
        return self._tracker.runner, {"tracking_px": settings.tracking_px}

    def forget_the_past(self) -> None:
        self._tracked_stamp_ns = None

    def process(self, frame: Frame, header: Header, wanted: set[str]) -> Iterator[tuple[str, Any]]:
        self.report_camera(frame, "raw pixels, and no camera_info")
        if not self.settings.stereo:
            frame = replace(frame, camera=Camera(frame.calibration))
        if frame.calibration and INFO in wanted:
            yield INFO, camera_info_message(output_camera(frame.calibration), header)
        if not (frame.rig or wanted & {MATCHES, PREVIEW}):
            return
        tracks, dt_s = self._track(frame, stamp_ns_of(header))
        if tracks.check:
            self.report_check(tracks.check)
        if MATCHES in wanted:
            yield MATCHES, cloud_message(_rows(tracks, dt_s)[None], header)
        if PREVIEW in wanted:
            picture = draw_tracks(tracks.image, tracks.points, tracks.points_prev, tracks.ages)
            yield PREVIEW, image_message(picture, header)

    def _track(self, frame: Frame, stamp_ns: int) -> tuple[Tracks, float]:
        """Also the seconds since the last frame that was tracked, which need not be the last that came."""
        # Cleared first, so that the tracks also start again after a frame that failed halfway.
        previous_ns, self._tracked_stamp_ns = self._tracked_stamp_ns, None
        if previous_ns is None:
            self._tracker.reset()
        self._tracker.calibration = frame.rig or frame.calibration
        self.set_limits(self._tracker.checker)
        tracks = self._tracker(frame.image, frame.right if frame.rig else None)
        self._tracked_stamp_ns = stamp_ns
        self.report.set_fact("tracks", len(tracks.ids))
        return tracks, math.nan if previous_ns is None else (stamp_ns - previous_ns) / 1e9


def _rows(tracks: Tracks, dt_s: float) -> NDArray[Any]:
    rows = np.empty(len(tracks.ids), ROW)
    rows["x"], rows["y"], rows["z"] = tracks.xyz.T
    rows["u"], rows["v"] = tracks.points.T
    rows["u_prev"], rows["v_prev"] = tracks.points_prev.T
    rows["u_right"], rows["v_right"] = tracks.points_right.T
    rows["dt"] = np.where(np.isnan(rows["u_prev"]), np.nan, dt_s)
    rows["id"], rows["age"], rows["score"] = tracks.ids, tracks.ages, tracks.scores
    return rows
