"""Plays a source as if it were a live camera."""

import queue
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import NamedTuple

from rclpy.duration import Duration
from rclpy.publisher import Publisher
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from surgical_perception.camera.calibration import Calibration
from surgical_perception.errors import UserError
from surgical_perception.messages.topic_names import stamp_ns_at
from surgical_perception.ros.geometry_messages import camera_info_message
from surgical_perception.ros.image_messages import compressed_message, image_message
from surgical_perception.ros.node import BaseNode
from surgical_perception.ros.parameters import ReplayParameters
from surgical_perception.ros.static_frames import StaticFrames
from surgical_perception.ros.topics import camera_topics
from surgical_perception.ros.truth_output import TruthOutput
from surgical_perception.sources import Frame, Source, open_source
from surgical_perception.sources.truth import Truth, rectified_truth

_POLL_S = 0.1
_READ_AHEAD_FRAMES = 25
_READ_AHEAD_LIMIT_S = 0.5  # once all else is ready: a slow source starts haltingly rather than late
# A subscriber that is already running may stay unseen until DDS announces it again, which it does every 3 s.
_DISCOVERY_S = 3.5
# A stalled subscriber never acknowledges, so waiting for that has limits.
_START_LIMIT, _END_LIMIT = Duration(seconds=1), Duration(seconds=4)


class _Cue(NamedTuple):
    gap_s: float  # of the source's time, since the frame before
    time_s: float
    images: list[Image | CompressedImage]
    cameras: list[Calibration]
    truth: Truth


class ReplayNode(BaseNode[ReplayParameters]):
    _source: Source

    def set_up(self) -> None:
        self.read_settings(ReplayParameters)
        eyes = camera_topics(self, self.settings)
        self._images = [self.advertise(eye.image_type, eye.image, depth=5) for eye in eyes]
        self._infos = [self.advertise(CameraInfo, eye.info, depth=5) for eye in eyes]
        self._truth, self._frames = TruthOutput(self), StaticFrames(self)
        # Nothing else would drive the simulated time that this node was told to use.
        drives_time = self.settings.clock or self.get_parameter("use_sim_time").value
        self._sim_clock = self.advertise(Clock, "/clock", depth=5) if drives_time else None
        self._cues: queue.Queue[_Cue | Exception | None] = queue.Queue(_READ_AHEAD_FRAMES)
        self.start_thread(self._play)

    def destroy_node(self) -> None:
        if hasattr(self, "_source"):
            self._source.recording.close()
        super().destroy_node()

    def _play(self) -> None:
        settings, started_s = self.settings, time.monotonic()
        self._source = open_source(settings.source, settings.stereo, **asdict(settings.camera_options()))
        if len(self._source.camera.eyes) < len(self._images) and (problem := self._source.camera.problem):
            if settings.calibration:
                raise UserError(problem)
            self.get_logger().warning(problem)
        # Costly truth is read only for subscribers, so reading ahead must wait until they are known.
        self._truth_on_demand = self._source.has_truth and not self._source.recording.reads_truth
        reader = None if self._truth_on_demand else self.start_thread(self._read)
        deadline_s = started_s + self.settings.wait_limit_s
        self._wait_for_nodes(deadline_s)
        self._wait_until(lambda: time.monotonic() > started_s + _DISCOVERY_S, deadline_s)
        running_reader = reader or self.start_thread(self._read)
        deadline_s = min(deadline_s, time.monotonic() + _READ_AHEAD_LIMIT_S)
        self._wait_until(lambda: self._cues.full() or not running_reader.is_alive(), deadline_s)
        self._publish_info(self._source.camera.eyes, self._header_at(0))
        _wait_for_delivery(self._infos, _START_LIMIT)
        topics = " and ".join(publisher.topic_name for publisher in self._images)
        self.get_logger().info(f"playing {self.settings.source or 'rendered'} on {topics}")
        count, due_s = 0, time.monotonic()
        try:
            for count, cue in enumerate(self._queued_cues(), start=1):
                # A late frame moves the schedule: catching up would send a burst that no camera sends.
                due_s = max(due_s + cue.gap_s / self.settings.rate, time.monotonic())
                if self.stopping.wait(due_s - time.monotonic()):
                    return
                self._publish(cue)
                if count == 1:  # a subscriber may see the match a moment after the publisher does
                    _wait_for_delivery(self._images, _START_LIMIT)
        finally:
            if not self.stopping.is_set():
                _wait_for_delivery([*self._images, *self._truth.publishers], _END_LIMIT)
        self.get_logger().info(f"played {count} frames")
        self.stopping.set()

    def _publish(self, cue: _Cue) -> None:
        header = self._header_at(cue.time_s)
        if self._sim_clock:
            self._sim_clock.publish(Clock(clock=header.stamp))
        self._publish_info(cue.cameras, header)
        for publisher, message in zip(self._images, cue.images, strict=True):
            message.header = header
            publisher.publish(message)
        self._truth.publish(cue.truth, header)

    def _header_at(self, time_s: float) -> Header:
        now = Time(nanoseconds=stamp_ns_at(time_s)) if self._sim_clock else self.get_clock().now()
        # As CameraInfo carries the rectification from here on, ROS takes this for the rectified frame.
        given = self._source.calibration if self.settings.calibration else None
        return Header(stamp=now.to_msg(), frame_id=self._frames.rectified_frame(self.output_frame(), given))

    def _publish_info(self, cameras: list[Calibration], header: Header) -> None:
        for publisher, calibration in zip(self._infos, cameras, strict=False):
            publisher.publish(camera_info_message(calibration, header))

    def _read(self) -> None:
        gap_s = 0.0
        try:
            while True:
                previous_s = None
                self._follow_truth_subscribers()
                for frame in self._source:
                    if previous_s is not None:
                        gap_s = frame.time_s - previous_s
                    self._queue(self._cue_for(frame, gap_s))
                    if self.stopping.is_set():
                        return
                    previous_s = frame.time_s
                    self._follow_truth_subscribers()
                if not self.settings.loop:
                    break
                gap_s = 1 / self._source.rate_hz
            self._queue(None)
        except Exception as error:  # queued, so that the good frames before it still play
            self._queue(error)

    def _follow_truth_subscribers(self) -> None:
        if self._truth_on_demand:
            self._source.recording.reads_truth = self._truth.wants_depth()

    def _cue_for(self, frame: Frame, gap_s: float) -> _Cue:
        encode = image_message if self.settings.transport == "raw" else compressed_message
        views = (frame.image, frame.right)[: len(self._images)]
        images = [encode(view, Header()) for view in views if view is not None]
        return _Cue(gap_s, frame.time_s, images, frame.camera.eyes, rectified_truth(frame))

    def _queued_cues(self) -> Iterator[_Cue]:
        while not self.stopping.is_set():
            with suppress(queue.Empty):
                if (cue := self._cues.get(timeout=_POLL_S)) is None:
                    return
                if isinstance(cue, Exception):
                    raise cue
                yield cue

    def _queue(self, cue: _Cue | Exception | None) -> None:
        while not self.stopping.is_set():
            with suppress(queue.Full):
                return self._cues.put(cue, timeout=_POLL_S)

    def _wait_until(self, condition: Callable[[], bool], deadline_s: float) -> bool:
        while not (met := condition() or self.stopping.is_set()) and time.monotonic() < deadline_s:
            time.sleep(0.02)
        return met

    def _wait_for_nodes(self, deadline_s: float) -> None:
        names = {name.strip() for name in self.settings.wait_for.split(",")} - {""}
        if names:
            self.get_logger().info(f"waiting for {', '.join(sorted(names))}")
        if not self._wait_until(lambda: names <= self._subscribed_nodes(), deadline_s):
            missing = names - self._subscribed_nodes()
            self.get_logger().warning(
                f"playing without {', '.join(sorted(missing))}, which did not subscribe within "
                f"{self.settings.wait_limit_s:g} s; raise wait_limit_s if it needs longer"
            )

    def _subscribed_nodes(self) -> set[str]:
        return set.intersection(*map(self._nodes_hearing, self._images))

    def _nodes_hearing(self, publisher: Publisher) -> set[str]:
        subscriptions = self.get_subscriptions_info_by_topic(publisher.topic_name)
        # The graph lists a subscription before the publisher is matched with it.
        matched = publisher.get_subscription_count() >= len(subscriptions)
        return {subscription.node_name for subscription in subscriptions} if matched else set()


def _wait_for_delivery(publishers: list[Publisher], limit: Duration) -> None:
    for publisher in publishers:
        publisher.wait_for_all_acked(limit)
