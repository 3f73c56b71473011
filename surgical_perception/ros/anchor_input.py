"""Requests for anchors. They come on the executor's thread, and are served on the worker's between frames."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from geometry_msgs.msg import Point, PointStamped, PolygonStamped
from rclpy.node import Node
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from surgical_perception.camera.limits import ANCHOR_HISTORY, MAX_ANCHORS
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.ros.anchor_outputs import PREVIEW
from surgical_perception.ros.report import Report
from surgical_perception.sources.image_decoding import stamp_ns_of

if TYPE_CHECKING:
    from surgical_perception.perception.pipeline import Pipeline

ADD_OUTLINE = "anchors/add_outline"


class _ToRosout(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._log = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self._log.warning(record.getMessage())


class AnchorInput:
    def __init__(self, node: Node, report: Report) -> None:
        self._report, self._log = report, node.get_logger()
        self._requests: deque[Callable[[Pipeline], None]] = deque()
        self._headers: deque[Header] = deque(maxlen=ANCHOR_HISTORY)  # of the frames that the pipeline keeps
        self._subscriptions = [
            node.create_subscription(kind, topic, partial(self._queue, serve), MAX_ANCHORS)
            for kind, topic, serve in (
                (PointStamped, "anchors/add_pixel", self._add_pixel),
                (PointStamped, "anchors/add_point", self._add_point),
                (PolygonStamped, ADD_OUTLINE, self._add_outline),
                (Point, f"{PREVIEW}_mouse_left", self._add_click),  # rqt_image_view's name
            )
        ]
        logging.getLogger("surgical_perception.perception.anchors").addHandler(_ToRosout(node))
        node.create_service(Trigger, "anchors/clear", self._on_clear)

    def needs_frames(self, pipeline: Pipeline) -> bool:
        """Also while someone could ask, so that the frame which they name is known."""
        asked = self._requests or any(x.get_publisher_count() for x in self._subscriptions)
        return bool(pipeline.anchor_count or asked)

    def note_frame(self, header: Header, followed: bool) -> None:
        """A stamp is found by counting frames back, so one that was not followed ends the count."""
        if followed:
            self._headers.append(header)
        else:
            self._headers.clear()

    def serve(self, pipeline: Pipeline) -> None:
        while self._headers and self._requests:
            try:
                self._requests.popleft()(pipeline)
            except UserError as error:
                self._log.warning(f"refused an anchor: {error}")
                self._report.set_fact("anchor_refused", error)
        self._report.set_fact("anchors", pipeline.anchor_count)

    def _queue(self, serve: Callable[[Any, Pipeline], None], message: Any) -> None:
        if len(self._requests) < MAX_ANCHORS:
            self._requests.append(partial(serve, message))
        else:
            self._log.warning(f"refused an anchor: {MAX_ANCHORS} wait for a frame already; check the camera")

    def _on_clear(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._requests.append(lambda pipeline: pipeline.remove_anchors())
        response.success, response.message = True, "the next frame will have no anchors"
        return response

    def _add_pixel(self, message: PointStamped, pipeline: Pipeline) -> None:
        pipeline.add_anchors([message.point.x, message.point.y], frames_ago=self._frames_ago(message.header))

    def _add_outline(self, message: PolygonStamped, pipeline: Pipeline) -> None:
        points = [[point.x, point.y] for point in message.polygon.points]
        pipeline.add_anchors(points, outline=True, frames_ago=self._frames_ago(message.header))

    def _add_click(self, message: Point, pipeline: Pipeline) -> None:
        pipeline.add_anchors([message.x, message.y])

    def _add_point(self, message: PointStamped, pipeline: Pipeline) -> None:
        """rviz stamps a click with its own time, and shows the newest frame."""
        camera, point, frame_id = pipeline.calibration, message.point, self._headers[-1].frame_id
        if not camera:
            raise UserError("a point in metres needs a calibration; give one, or use anchors/add_pixel")
        if message.header.frame_id not in ("", frame_id):
            raise UserError(f"the point is in {message.header.frame_id}; give it in {frame_id}")
        if not point.z > 0:
            raise UserError(f"the point has z = {point.z}; give one in front of the camera")
        left = camera.left if isinstance(camera, StereoCalibration) else camera
        pipeline.add_anchors(left.P[:2, :3] @ np.array([point.x, point.y, point.z]) / point.z)

    def _frames_ago(self, header: Header) -> int:
        stamps = [stamp_ns_of(kept) for kept in reversed(self._headers)]
        if (stamp := stamp_ns_of(header) or stamps[0]) not in stamps:
            raise UserError(
                f"the stamp {stamp / 1e9:.3f} is too old, or of a dropped frame; give one of the last "
                f"{len(stamps)} outputs' stamps, or 0 for the newest"
            )
        return stamps.index(stamp)
