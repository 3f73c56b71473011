"""A camera's topics, wherever they are found, as frames with their calibration."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from surgical_perception.camera.pairing import Pairing
from surgical_perception.messages.topic_names import is_rectified
from surgical_perception.ros.matching_subscription import MatchingSubscription
from surgical_perception.ros.parameters import ModelParameters
from surgical_perception.ros.report import Report
from surgical_perception.ros.topics import (
    EyeTopics,
    camera_topics,
    explain_silence,
    locate_camera,
    publishers_of,
)
from surgical_perception.sources.camera_setup import CameraSetup
from surgical_perception.sources.frame import Frame
from surgical_perception.sources.image_decoding import rgb_from_message, stamp_ns_of
from surgical_perception.sources.stated_camera import StatedCamera

_SILENCE_S = 3.0
_PLAYERS = {"replay_node", "rosbag2_player"}


class Shot(NamedTuple):
    """A frame that has not been decoded."""

    messages: tuple[Image | CompressedImage, ...]  # left first
    stated: StatedCamera
    is_rectified: bool


class CameraInput:
    def __init__(
        self, node: Node, settings: ModelParameters, report: Report, on_shot: Callable[[Shot], None]
    ) -> None:
        self._node, self._settings, self._report, self._on_shot = node, settings, report, on_shot
        self._setup = CameraSetup(settings.camera_options())
        if (file := self._setup.file) and file.size:  # One that is faulty in itself ends the node now.
            (file.rig if settings.stereo else file.left)()
        self._subscriptions: dict[str, MatchingSubscription] = {}
        self._heard_at_s: dict[str, float] = {}
        self._eyes: list[EyeTopics] = []
        self._use(camera_topics(node, settings))

    @property
    def topics(self) -> list[str]:
        return [eye.image for eye in self._eyes]

    def refresh_subscriptions(self) -> None:
        """Nothing is received, or missed, until this is first called."""
        before = self.topics
        self._use(locate_camera(self._node, self._settings, self._eyes))
        if self.topics != before:
            self._node.get_logger().info(f"found the camera on {' and '.join(self.topics)}")
        self._heard_at_s = {topic: self._heard_at_s.get(topic, time.monotonic()) for topic in self.topics}
        for subscription in self._subscriptions.values():
            subscription.refresh()

    def frame(self, shot: Shot) -> Frame:
        """Raises BrokenFrame."""
        left, *right = map(rgb_from_message, shot.messages)
        time_s = stamp_ns_of(shot.messages[0].header) / 1e9
        views = Frame(left, time_s, "", right[0] if right else None)
        return self._setup(replace(views, camera=shot.stated.camera, is_rectified=shot.is_rectified))

    def replay_has_ended(self) -> bool:
        return self._was_replayed and not publishers_of(self._node, self.topics[0])

    def explain_silence(self) -> str | None:
        """Why no frames come out, if none have for a while."""
        long_ago_s = time.monotonic() - _SILENCE_S
        if silent := [topic for topic, at_s in self._heard_at_s.items() if at_s < long_ago_s]:
            return None if self.replay_has_ended() else explain_silence(self._node, silent[0])
        if self._unpaired_since_s < min(self._heard_at_s.values(), default=0) - _SILENCE_S:
            return (
                "both eyes send frames, but no two are stamped within half a frame period (see skew_ms); "
                "have both drivers stamp by one clock"
            )
        return None

    def _use(self, eyes: list[EyeTopics]) -> None:
        if eyes == self._eyes:
            return
        if [eye.image for eye in eyes] != self.topics:
            self._pairing: Pairing[Image | CompressedImage] = Pairing()
            self._unpaired_since_s, self._was_replayed, self._sender_seen_at_s = math.inf, False, -math.inf
        self._eyes, self._stated = eyes, StatedCamera([eye.info for eye in eyes])
        # CameraInfo first, so that one that waits beside its image is taken before it.
        wanted = {eye.info: (CameraInfo, partial(self._on_info, eye.info)) for eye in eyes}
        wanted |= {eye.image: (eye.image_type, partial(self._on_image, eye.image)) for eye in eyes}
        for topic in list(self._subscriptions):
            if topic not in self.topics:  # A latched CameraInfo comes again only to a new subscription.
                self._subscriptions.pop(topic).close()
        self._subscriptions = {
            topic: self._subscriptions.get(topic) or MatchingSubscription(self._node, kind, topic, callback)
            for topic, (kind, callback) in wanted.items()
        }

    def _on_info(self, topic: str, info: CameraInfo) -> None:
        self._stated.update(topic, info)

    def _on_image(self, topic: str, message: Image | CompressedImage) -> None:
        self._heard_at_s[topic] = now_s = time.monotonic()
        if now_s > self._sender_seen_at_s + _SILENCE_S and (senders := publishers_of(self._node, topic)):
            self._was_replayed, self._sender_seen_at_s = senders <= _PLAYERS, now_s
        messages = self._paired(self.topics.index(topic), message) if len(self._eyes) == 2 else (message,)
        if messages:
            self._on_shot(Shot(messages, self._stated, is_rectified(self.topics[0])))

    def _paired(
        self, eye: int, message: Image | CompressedImage
    ) -> tuple[Image | CompressedImage, ...] | None:
        pair, given_up = self._pairing.add(eye, stamp_ns_of(message.header), time.monotonic_ns(), message)
        self._unpaired_since_s = math.inf if pair else min(self._unpaired_since_s, time.monotonic())
        for _ in range(given_up):
            self._report.count("received", "unpaired")
        if self._pairing.skew_ns is not None:
            self._report.set_fact("skew_ms", f"{self._pairing.skew_ns / 1e6:.1f}")
        if self._pairing.goes_by_arrival:
            self._report.set_problem(
                "stamps",
                "the images' stamps do not advance, so the eyes are paired by their times of arrival; "
                "have the drivers stamp each frame",
                passing=True,
            )
        return pair
