"""One eye of a camera: its image and CameraInfo topics, and the calibration that fits a frame."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from surgical_perception.camera.calibration import Calibration
from surgical_perception.errors import UserError
from surgical_perception.ros.geometry_messages import calibration_from_message
from surgical_perception.ros.image_messages import rgb_from_message
from surgical_perception.ros.matching_subscription import MatchingSubscription
from surgical_perception.ros.topics import camera_topics

_FIX = "calibrate the camera at this size with camera_calibration, or give calibration:=FILE"


@dataclass(frozen=True)
class View:
    image: NDArray[np.uint8]
    calibration: Calibration | None
    calibration_problem: str | None  # why there is no calibration, and the fix


class CameraInput:
    def __init__(
        self,
        node: Node,
        eye: str,
        transport: str,
        calibration: Calibration | None,
        on_image: Callable[[Image | CompressedImage], None],
    ) -> None:
        """`eye` is the topics' prefix: "", "left/" or "right/". A `calibration` wins over the topic."""
        image_type, self.image_topic, self._info_topic = camera_topics(node, eye, transport)
        self._from_file = calibration
        self._info: CameraInfo | None = None
        self._parsed: tuple[CameraInfo, Calibration] | None = None
        self._subscriptions = [
            # First, so that a CameraInfo that waits beside its image is taken before it.
            MatchingSubscription(node, CameraInfo, self._info_topic, self._on_info),
            MatchingSubscription(node, image_type, self.image_topic, on_image),
        ]

    def refresh_subscriptions(self) -> None:
        for subscription in self._subscriptions:
            subscription.refresh()

    def view(self, message: Image | CompressedImage) -> View:
        """Raises BrokenFrame."""
        image = rgb_from_message(message)
        try:
            return View(image, self._calibration_for(image.shape[1], image.shape[0]), None)
        except UserError as error:
            return View(image, None, f"{error}; {_FIX}")

    def _on_info(self, info: CameraInfo) -> None:
        # Stamps are not matched, as drivers send it once, late, or stamped by another clock.
        info.header.stamp.sec = info.header.stamp.nanosec = 0
        self._info = info

    def _calibration_for(self, width: int, height: int) -> Calibration:
        calibration = self._from_file or self._calibration_from_topic()
        if (calibration.width, calibration.height) != (width, height):
            origin = "the calibration file" if self._from_file else self._info_topic
            size = f"{calibration.width}x{calibration.height}"
            raise UserError(f"{origin} is for {size}, but the images are {width}x{height}")
        return calibration

    def _calibration_from_topic(self) -> Calibration:
        info = self._info
        if info is None:
            raise UserError(f"nothing has come on {self._info_topic}")
        # Most drivers repeat it with every frame, and validating it takes far longer than comparing it.
        if self._parsed is None or self._parsed[0] != info:
            try:
                self._parsed = (info, calibration_from_message(info))
            except UserError as error:
                raise UserError(f"{self._info_topic} is unusable: {error}") from error
        return self._parsed[1]
