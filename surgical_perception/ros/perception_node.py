"""The input side of a node that runs a model: subscribe, keep the newest, decode, publish, report."""

from __future__ import annotations

import gc
import math
import time
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from std_msgs.msg import Header

from surgical_perception.perception.verdict import Check
from surgical_perception.ros.camera_input import CameraInput, Shot
from surgical_perception.ros.newest import Newest
from surgical_perception.ros.node import BaseNode
from surgical_perception.ros.parameters import PerceptionParameters
from surgical_perception.ros.report import Report
from surgical_perception.ros.static_frames import StaticFrames
from surgical_perception.sources import Frame, explain_one_eye
from surgical_perception.sources.image_decoding import BrokenFrame, stamp_ns_of

if TYPE_CHECKING:
    from surgical_perception.perception.rig_check import RigChecker
    from surgical_perception.runtime.runner import Runner

ParametersT = TypeVar("ParametersT", bound=PerceptionParameters)

_GRAPH_POLL_S = 0.2
_IDLE_CHECK_S = 1.0
_HANDOVER_S = 0.0005  # for which the executor leaves the interpreter to the worker, to get the model started


@dataclass(frozen=True)
class _Arrival:
    shot: Shot
    at_s: float
    time_jumps: int  # before it, so that a jump is not missed when its frame is superseded


class PerceptionNode(BaseNode[ParametersT]):
    """A subclass names its parameters and outputs, loads its model, and turns frames into messages."""

    PARAMETERS: type[ParametersT]
    OUTPUTS: ClassVar[dict[str, Any]]  # topic to message type

    @abstractmethod
    def load(self) -> tuple[Runner, dict[str, object]]:
        """Loads the model, and returns its runner and facts for /diagnostics. An error ends the node."""

    @abstractmethod
    def process(self, frame: Frame, header: Header, wanted: set[str]) -> Iterator[tuple[str, Any]]:
        """Yields (topic, message), most urgent first, for those `wanted` topics that it can serve.

        About once a second it is called with none wanted, so that it can report on the calibration.
        """

    def forget_the_past(self) -> None:
        """Called before the first frame that is processed after time has jumped back."""

    def set_up(self) -> None:
        self.read_settings(self.PARAMETERS)
        self.report = Report()
        self._outputs = {topic: self.advertise(kind, topic) for topic, kind in self.OUTPUTS.items()}
        self._diagnostics = self.advertise(DiagnosticArray, "/diagnostics", depth=10)
        self._camera = CameraInput(self, self.settings, self.report, self._on_frame)
        self._frames = StaticFrames(self)
        self._inbox: Newest[_Arrival] = Newest()
        self._runner: Runner | None = None
        self._time_jumps = self._handled_time_jumps = 0
        self._checked_at_s = self._last_stamp_ns = -math.inf
        self._listen_now = self.create_guard_condition(self._refresh_subscriptions)
        self.every(_GRAPH_POLL_S, self._refresh_subscriptions)
        self._report_timer = self.every(self.settings.diagnostics_period_s, self._publish_report)
        self.start_thread(self._work)

    def settings_changed(self) -> None:
        self._report_timer.timer_period_ns = round(1e9 * self.settings.diagnostics_period_s)
        self._report_timer.reset()

    def report_camera(self, frame: Frame, lost_in_mono: str) -> None:
        """Says why the frame lacks the calibration that the mode needs, if it does."""
        if not self.settings.stereo:
            cause = None if frame.calibration else frame.camera.problem
            self.report.set_problem("calibration", cause and f"{lost_in_mono}: {cause}")
            return
        cause = frame.camera.problem
        if frame.right is None:
            cause = f"{self._camera.topics[0]} is one image, not two eyes: {explain_one_eye(frame)}"
        self.report.set_problem("calibration", cause and f"no metres: {cause}", DiagnosticStatus.ERROR)
        if cause:
            self.report_check(Check())

    def report_check(self, check: Check) -> None:
        level = DiagnosticStatus.ERROR if check.problem else DiagnosticStatus.WARN
        self.report.set_problem("check", check.problem or check.warning, level, cause=check.cause)
        if self.settings.stereo:
            self.report.set_fact("vertical_px", f"{check.vertical_px:.2f}")
            self.report.set_fact("scale_doubt", f"{check.scale_doubt:.3f}")

    def set_limits(self, checker: RigChecker) -> None:
        checker.max_vertical_error = self.settings.max_vertical_error
        checker.max_scale_doubt = self.settings.max_scale_doubt

    def _refresh_subscriptions(self) -> None:
        # Subscribing tells replay_node that this node is ready, so it waits for the model.
        if self._runner:
            self._camera.refresh_subscriptions()

    def _on_frame(self, shot: Shot) -> None:
        self.report.count("received")
        stamp_ns = stamp_ns_of(shot.messages[0].header)
        if stamp_ns < self._last_stamp_ns:
            self._time_jumps += 1
            self.report.count("time_jump")
        self._last_stamp_ns = stamp_ns
        if self._inbox.put(_Arrival(shot, time.monotonic(), self._time_jumps)):
            self.report.count("superseded")
        else:
            time.sleep(_HANDOVER_S)

    def _work(self) -> None:
        if self.settings.backbone:  # in stereo mode, it may not be loaded until much later
            from surgical_perception.runtime.backbone import find_backbone

            find_backbone(self.settings.backbone)
        runner, facts = self.load()
        facts = {"device": runner.device, **facts}
        if self.settings.device == "auto":
            from surgical_perception.runtime.device import why_not_gpu

            self.report.set_fact("gpu_passed_over", why_not_gpu() or "no")
        for name, value in facts.items():
            self.report.set_fact(name, value)
        described = ", ".join(f"{name} {value}" for name, value in facts.items())
        self.get_logger().info(f"ready on {described}, reading {' and '.join(self._camera.topics)}")
        gc.freeze()  # A full collection over torch's objects would take several frames.
        self._runner = runner
        self._listen_now.trigger()
        while not self.stopping.is_set():
            try:
                self._handle(self._inbox.take())
            except BrokenFrame as error:
                self.report.set_problem(error.cause, f"dropped a frame: {error}", passing=True)
                self.report.count(error.cause)
            except Exception as error:  # such as a GPU out of memory, which may pass
                cause = " ".join(f"{type(error).__name__}: {error}".split())
                self.report.set_problem("inference", f"inference failed: {cause}", DiagnosticStatus.ERROR)
                self.report.count("inference")

    def _handle(self, arrival: _Arrival) -> None:
        wanted = {topic for topic, output in self._outputs.items() if output.get_subscription_count()}
        if not wanted and arrival.at_s - self._checked_at_s < _IDLE_CHECK_S:
            self.report.count("idle")
            return
        self._checked_at_s = arrival.at_s
        if arrival.time_jumps != self._handled_time_jumps:
            self._handled_time_jumps = arrival.time_jumps
            self.forget_the_past()
        frame = self._camera.frame(arrival.shot)
        source = arrival.shot.messages[0].header
        frame_id = self._frames.rectified_frame(self.output_frame(source.frame_id), frame.calibration)
        header = Header(stamp=source.stamp, frame_id=frame_id)
        published = False
        for topic, message in self.process(frame, header, wanted):
            self._outputs[topic].publish(message)
            published = True
        if published:
            self.report.set_problem("inference", None)
            age_ns = self.get_clock().now().nanoseconds - stamp_ns_of(header)
            self.report.count_published(time.monotonic() - arrival.at_s, age_ns / 1e9)
        else:
            self.report.count("idle")

    def _publish_report(self) -> None:
        self.report.set_problem("input", self._camera.explain_silence())
        if self._runner:
            self.report.set_fact("compiling", self._runner.compiling)
        status, news = self.report.summarize(self._activity())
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
        if not self._runner:
            return "loading the model"
        if self._camera.replay_has_ended():
            return "the replay has ended"
        if any(output.get_subscription_count() for output in self._outputs.values()):
            return "running"
        return "idle: nobody subscribes to an output"
