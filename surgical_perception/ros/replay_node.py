"""Plays a source as if it were a live camera."""

import queue
import time
from collections.abc import Callable, Iterator

from rclpy.duration import Duration
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from surgical_perception.ros.geometry_messages import camera_info_message
from surgical_perception.ros.image_messages import compressed_message, image_message
from surgical_perception.ros.node import BaseNode
from surgical_perception.ros.parameters import ReplayParameters
from surgical_perception.ros.topics import camera_topics
from surgical_perception.sources import open_source

_READ_AHEAD_FRAMES = 25  # enough that the rendered scene, which is slow only once, plays at its full rate
# A subscriber that is already running may stay unseen until DDS announces it again, which it does every 3 s.
_DISCOVERY_S = 3.5
# A stalled subscriber never acknowledges, so waiting for that has limits.
_START_LIMIT, _END_LIMIT = Duration(seconds=1), Duration(seconds=4)

# Seconds of the source's time since the frame before, and the frame.
_Cue = tuple[float, Image | CompressedImage]


class ReplayNode(BaseNode[ReplayParameters]):
    def set_up(self) -> None:
        self.read_settings(ReplayParameters)
        image_type, image_topic, info_topic = camera_topics(self, "", self.settings.transport)
        self._images = self.advertise(image_type, image_topic, depth=5)
        self._infos = self.advertise(CameraInfo, info_topic, depth=5)
        self._cues: queue.Queue[_Cue | Exception | None] = queue.Queue(_READ_AHEAD_FRAMES)
        self.start_thread(self._play)

    def _play(self) -> None:
        started_s = time.monotonic()
        self._source = open_source(self.settings.source)
        reader = self.start_thread(self._read)
        deadline_s = started_s + self.settings.wait_limit_s
        self._wait_for_nodes(deadline_s)
        _wait_until(lambda: self._cues.full() or not reader.is_alive(), deadline_s)
        _wait_until(lambda: time.monotonic() > started_s + _DISCOVERY_S, deadline_s)
        self._publish_info(Header(stamp=self.get_clock().now().to_msg(), frame_id=self.output_frame()))
        self._infos.wait_for_all_acked(_START_LIMIT)
        self.get_logger().info(f"playing {self.settings.source or 'rendered'} on {self._images.topic_name}")
        count, due_s = 0, time.monotonic()
        try:
            for count, (gap_s, message) in enumerate(self._queued_cues(), start=1):
                # A late frame moves the schedule: catching up would send a burst that no camera sends.
                due_s = max(due_s + gap_s / self.settings.rate, time.monotonic())
                if self.stopping.wait(due_s - time.monotonic()):
                    return
                message.header.stamp = self.get_clock().now().to_msg()
                self._publish_info(message.header)
                self._images.publish(message)
                if count == 1:  # a subscriber may see the match a moment after the publisher does
                    self._images.wait_for_all_acked(_START_LIMIT)
        finally:
            if not self.stopping.is_set():
                self._images.wait_for_all_acked(_END_LIMIT)
        self.get_logger().info(f"played {count} frames")
        self.stopping.set()

    def _publish_info(self, header: Header) -> None:
        if self._source.calibration:
            self._infos.publish(camera_info_message(self._source.calibration, header))

    def _read(self) -> None:
        encode = image_message if self.settings.transport == "raw" else compressed_message
        gap_s = 0.0
        try:
            while True:
                previous_s = None
                for frame in self._source:
                    if previous_s is not None:
                        gap_s = frame.time_s - previous_s
                    self._cues.put((gap_s, encode(frame.image, Header(frame_id=self.output_frame()))))
                    previous_s = frame.time_s
                if not self.settings.loop:
                    break
                gap_s = 1 / self._source.rate_hz
            self._cues.put(None)
        except Exception as error:  # queued, so that the good frames before it still play
            self._cues.put(error)

    def _queued_cues(self) -> Iterator[_Cue]:
        while (cue := self._cues.get()) is not None:
            if isinstance(cue, Exception):
                raise cue
            yield cue

    def _wait_for_nodes(self, deadline_s: float) -> None:
        names = {name.strip() for name in self.settings.wait_for.split(",")} - {""}
        if names:
            self.get_logger().info(f"waiting for {', '.join(sorted(names))}")
        if not _wait_until(lambda: names <= self._subscribed_nodes(), deadline_s):
            missing = names - self._subscribed_nodes()
            self.get_logger().warning(
                f"playing without {', '.join(sorted(missing))}, which did not subscribe within "
                f"{self.settings.wait_limit_s:g} s; raise wait_limit_s if it needs longer"
            )

    def _subscribed_nodes(self) -> set[str]:
        subscriptions = self.get_subscriptions_info_by_topic(self._images.topic_name)
        # The graph lists a subscription before the publisher is matched with it.
        matched = self._images.get_subscription_count() >= len(subscriptions)
        return {subscription.node_name for subscription in subscriptions} if matched else set()


def _wait_until(condition: Callable[[], bool], deadline_s: float) -> bool:
    while not (met := condition()) and time.monotonic() < deadline_s:
        time.sleep(0.02)
    return met
