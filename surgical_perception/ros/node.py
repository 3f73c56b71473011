"""What every node of this package is built on."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, TypeVar

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidParameterValueException
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher, PublisherEventCallbacks
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.timer import Timer

from surgical_perception.errors import UserError
from surgical_perception.ros.parameters import NodeParameters, Spec

STOP_LIMIT_S = 10.0  # for a thread that is stuck in a download or a driver

ParametersT = TypeVar("ParametersT", bound=NodeParameters)


class BaseNode(Node, ABC, Generic[ParametersT]):
    """Slow work goes on other threads, so that the executor always answers and a signal always ends it."""

    settings: ParametersT

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self.stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self.failure: Exception | None = None

    @abstractmethod
    def set_up(self) -> None:
        """All that can fail goes here: a node that is only half constructed would leak its shared memory."""

    def read_settings(self, parameters: type[ParametersT]) -> None:
        self.settings = parameters(
            **{key: self._declare(key, spec) for key, spec in parameters.specs().items()}
        )
        self.add_on_set_parameters_callback(self._change_settings)

    def settings_changed(self) -> None:
        """Called on the executor, for what is not read from `settings` anew each time."""

    def start_thread(self, work: Callable[[], None]) -> threading.Thread:
        """`work` must return soon after `stopping` is set."""
        thread = threading.Thread(target=self.ending_the_node_on_error(work), name=work.__name__, daemon=True)
        self._threads.append(thread)
        thread.start()
        return thread

    def ending_the_node_on_error(self, work: Callable[..., None]) -> Callable[..., None]:
        def run(*arguments: Any) -> None:
            try:
                work(*arguments)
            except Exception as error:
                if not self.stopping.is_set():
                    self.failure = error
                    self.stopping.set()

        return run

    def stop(self) -> None:
        """Ends and joins the node's threads."""
        self.stopping.set()
        for thread in self._threads:
            thread.join(STOP_LIMIT_S)

    def every(self, period_s: float, callback: Callable[[], None]) -> Timer:
        """A timer that also runs while simulated time stands still."""
        return self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def advertise(self, message_type: Any, topic: str, depth: int = 2) -> Publisher:
        """Reliable, for rviz2 and SLAM; keep-last, so that a stalled subscriber cannot hold the node up."""
        overridable = QoSOverridingOptions.with_default_policies()
        try:
            return self.create_publisher(
                message_type,
                topic,
                depth,
                # Each event handler slows every pass of the executor, and a mismatched subscriber warns too.
                event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
                qos_overriding_options=overridable,
            )
        except RuntimeError as error:
            raise UserError(f"cannot publish {topic}: {error}; check its qos_overrides") from error

    def output_frame(self, input_frame: str = "") -> str:
        # tf2 refuses a leading slash, and rviz2 an empty name.
        camera = self.get_namespace().strip("/").replace("/", "_") or "camera"
        return self.settings.frame_id.lstrip("/") or input_frame.lstrip("/") or f"{camera}_optical_frame"

    def _change_settings(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {entry.name: entry.value for entry in parameters if entry.name in self.settings.specs()}
        if changes:
            try:
                self.settings = replace(self.settings, **changes)
            except UserError as error:
                return SetParametersResult(successful=False, reason=str(error))
            self.settings_changed()
        return SetParametersResult(successful=True)

    def _declare(self, name: str, spec: Spec) -> Any:
        # The parameters class checks types, since ROS would refuse rate:=2 for not being 2.0.
        descriptor = ParameterDescriptor(
            description=spec.description,
            additional_constraints=spec.allowed,
            read_only=not spec.live,
            dynamic_typing=True,
        )
        if spec.limits and isinstance(spec.default, int):
            descriptor.integer_range = [IntegerRange(from_value=spec.limits[0], to_value=spec.limits[1])]
        elif spec.limits:
            low, high = map(float, spec.limits)
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
        try:
            return self.declare_parameter(name, spec.default, descriptor).value
        except InvalidParameterValueException as error:
            raise UserError(f"the parameter {name} must be {spec.allowed}") from error
