"""The node that serves every output: it subscribes, works on the newest frame, publishes and reports."""

from __future__ import annotations

import gc
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from surgical_perception.errors import UserError
from surgical_perception.messages.topic_names import IGNORE_MASK
from surgical_perception.ros import anchor_outputs
from surgical_perception.ros.anchor_input import AnchorInput
from surgical_perception.ros.anchor_outputs import ANCHOR_OUTPUTS
from surgical_perception.ros.camera_input import CameraInput, Shot
from surgical_perception.ros.matching_subscription import MatchingSubscription
from surgical_perception.ros.node import STOP_LIMIT_S, BaseNode
from surgical_perception.ros.outputs import DEPTH_OUTPUTS, FEATURE_OUTPUTS, INSTRUMENT_OUTPUTS, Output
from surgical_perception.ros.parameters import ModelParameters, PerceptionParameters
from surgical_perception.ros.pose_outputs import ODOMETRY, POSE_OUTPUTS, RESET
from surgical_perception.ros.report import Report
from surgical_perception.ros.static_frames import StaticFrames
from surgical_perception.ros.worker import Worker
from surgical_perception.sources.image_decoding import BrokenFrame, rgb_from_message, stamp_ns_of
from surgical_perception.sources.images import read_mask

if TYPE_CHECKING:
    from surgical_perception.ros.frame_handler import FrameHandler

_GRAPH_POLL_S = 0.2
_IDLE_CHECK_S = 1.0
_HANDOVER_S = 0.0005  # for which the executor leaves the interpreter to the worker, to get the model started


@dataclass(frozen=True)
class _Arrival:
    shot: Shot
    at_s: float
    time_jumps: int  # before it, so that a jump is not missed when its frame is superseded


class PerceptionNode(BaseNode[ModelParameters]):
    PARAMETERS: ClassVar[type[ModelParameters]] = PerceptionParameters
    # The small messages first, so that they do not wait behind the large ones.
    OUTPUTS: ClassVar[dict[str, Output]] = (
        POSE_OUTPUTS | FEATURE_OUTPUTS | ANCHOR_OUTPUTS | DEPTH_OUTPUTS | INSTRUMENT_OUTPUTS
    )
    _worker: Worker[_Arrival] | None = None

    def set_up(self) -> None:
        self.read_settings(self.PARAMETERS)
        self._report = Report()
        self._outputs = {topic: self.advertise(output.kind, topic) for topic, output in self.OUTPUTS.items()}
        self._diagnostics = self.advertise(DiagnosticArray, "/diagnostics", depth=10)
        self._camera = CameraInput(self, self.settings, self._report, self._on_shot)
        self._frames = StaticFrames(self)
        self._anchors = AnchorInput(self, self._report) if anchor_outputs.POINTS in self.OUTPUTS else None
        self._needs_new_origin = False
        if ODOMETRY in self.OUTPUTS:
            self.create_service(Trigger, RESET, self._on_reset)
        self._ignore = read_mask(Path(self.settings.ignore).expanduser()) if self.settings.ignore else None
        self._ignore_input = MatchingSubscription(
            self, Image, self.resolve_topic_name(IGNORE_MASK), self._on_ignore
        )
        self._handler: FrameHandler | None = None
        self._time_jumps = self._handled_time_jumps = 0
        self._checked_at_s = self._last_stamp_ns = -math.inf
        self._listen_now = self.create_guard_condition(self._refresh_subscriptions)
        self.every(_GRAPH_POLL_S, self._refresh_subscriptions)
        self._report_timer = self.every(self.settings.diagnostics_period_s, self._publish_report)
        self._worker = Worker(self.ending_the_node_on_error(self._work))
        self._worker.start()

    def stop(self) -> None:
        super().stop()
        if self._worker:
            self._worker.stop()
            self._worker.join(STOP_LIMIT_S)

    def settings_changed(self) -> None:
        self._report_timer.timer_period_ns = round(1e9 * self.settings.diagnostics_period_s)
        self._report_timer.reset()

    def _refresh_subscriptions(self) -> None:
        # Subscribing tells replay_node that this node is ready, so it waits for the models.
        if self._handler:
            self._ignore_input.refresh()
            self._camera.refresh_subscriptions()

    def _on_ignore(self, message: Image) -> None:
        try:
            self._ignore = rgb_from_message(message).copy()
        except BrokenFrame as error:
            self._report.set_problem("ignore", f"cannot read {IGNORE_MASK}: {error}", passing=True)

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._needs_new_origin = True
        response.success, response.message = True, "the next view with a pose will be the origin"
        return response

    def _on_shot(self, shot: Shot) -> None:
        assert self._worker
        self._report.count("received")
        stamp_ns = stamp_ns_of(shot.messages[0].header)
        if stamp_ns < self._last_stamp_ns:
            self._time_jumps += 1
            self._report.count("time_jump")
        self._last_stamp_ns = stamp_ns
        if self._worker.put(_Arrival(shot, time.monotonic(), self._time_jumps)):
            self._report.count("superseded")
        else:
            time.sleep(_HANDOVER_S)

    def _work(self, arrivals: Iterator[_Arrival]) -> None:
        # torch loads here, off the executor.
        from surgical_perception.ros.frame_handler import FrameHandler
        from surgical_perception.runtime.runner import is_fatal

        handler = FrameHandler(self.settings, self.OUTPUTS, self._report)
        with handler.pipeline as pipeline:
            sizes = [name for name in ("working_px", "tracking_px") if hasattr(self.settings, name)]
            facts = {name: getattr(pipeline, name) for name in ("device", *sizes)}
            for name, value in facts.items():
                self._report.set_fact(name, value)
            described = ", ".join(f"{name} {value}" for name, value in facts.items())
            self.get_logger().info(f"ready on {described}, reading {' and '.join(self._camera.topics)}")
            gc.freeze()  # A full collection over torch's objects would take several frames.
            self._handler = handler
            self._listen_now.trigger()
            for arrival in arrivals:
                try:
                    self._handle(arrival, handler)
                except BrokenFrame as error:
                    self._report.set_problem(error.cause, f"dropped a frame: {error}", passing=True)
                    self._report.count(error.cause)
                except Exception as error:  # such as a GPU out of memory, which may pass
                    cause = " ".join(f"{type(error).__name__}: {error}".split())
                    if is_fatal(error):
                        raise UserError(f"the GPU has failed ({cause}); start the node again") from error
                    self._report.set_problem(
                        "inference", f"inference failed: {cause}", DiagnosticStatus.ERROR
                    )
                    self._report.count("inference")

    def _handle(self, arrival: _Arrival, handler: FrameHandler) -> None:
        wanted = self._wanted()
        if self._anchors:
            self._anchors.serve(handler.pipeline)
            if self._anchors.needs_frames(handler.pipeline):
                wanted.add(anchor_outputs.POINTS)
        if not wanted and arrival.at_s - self._checked_at_s < _IDLE_CHECK_S:
            self._report.count("idle")
            return
        self._checked_at_s = arrival.at_s
        if arrival.time_jumps != self._handled_time_jumps:
            self._handled_time_jumps = arrival.time_jumps
            handler.pipeline.reset()
        if self._needs_new_origin:
            self._needs_new_origin = False
            handler.pipeline.reset_origin()
        frame, source = self._camera.frame(arrival.shot), arrival.shot.messages[0].header
        frame_id = self._frames.rectified_frame(self.output_frame(source.frame_id), frame.calibration)
        header = Header(stamp=source.stamp, frame_id=frame_id)
        if handler.pipeline.ignore is not self._ignore:
            handler.pipeline.ignore = self._ignore
        followed = False  # After a failure it is unknown whether the pipeline has kept this frame.
        try:
            messages = handler.messages(frame, header, wanted, self.settings)
            followed = bool(wanted & ANCHOR_OUTPUTS.keys())
        finally:
            if self._anchors:
                self._anchors.note_frame(header, followed)
        self._report.set_problem("inference", None)
        for topic, message in messages:
            self._outputs[topic].publish(message)
        if messages:
            age_ns = self.get_clock().now().nanoseconds - stamp_ns_of(header)
            self._report.count_published(time.monotonic() - arrival.at_s, age_ns / 1e9)
        else:
            self._report.count("idle")

    def _wanted(self) -> set[str]:
        return {topic for topic, output in self._outputs.items() if output.get_subscription_count()}

    def _publish_report(self) -> None:
        self._report.set_problem("input", self._camera.explain_silence())
        if self._handler:
            self._report.set_fact("compiling", self._handler.pipeline.runner.compiling)
        status, news = self._report.summarize(self._activity())
        status.name, status.hardware_id = self.get_fully_qualified_name(), self.get_namespace()
        self._diagnostics.publish(
            DiagnosticArray(header=Header(stamp=self.get_clock().now().to_msg()), status=[status])
        )
        for problem in news:
            if problem.level == DiagnosticStatus.ERROR:
                self.get_logger().error(problem.text)
            else:
                self.get_logger().warning(problem.text)

    def _activity(self) -> str:
        if not self._handler:
            return "loading the model"
        if self._camera.replay_has_ended():
            return "the replay has ended"
        is_busy = self._wanted() or self._handler.pipeline.anchor_count
        return "running" if is_busy else "idle: nobody subscribes to an output"
