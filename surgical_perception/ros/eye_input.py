"""One eye of a camera: its image and CameraInfo topics, and the calibration that fits a frame."""

from collections.abc import Callable

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from surgical_perception.camera.calibration import Calibration
from surgical_perception.errors import UserError
from surgical_perception.ros.matching_subscription import MatchingSubscription
from surgical_perception.ros.topics import EyeTopics
from surgical_perception.sources.bag_topics import is_rectified
from surgical_perception.sources.message_fields import calibration_from_message


class EyeInput:
    def __init__(
        self,
        node: Node,
        topics: EyeTopics,
        calibration: Calibration | None,
        rectification: str,
        on_image: Callable[[Image | CompressedImage], None],
    ) -> None:
        """A `calibration` wins over the topic."""
        self._info_topic = topics.info
        self._is_rectified = (
            is_rectified(topics.image) if rectification == "auto" else rectification == "skip"
        )
        self._from_file = calibration and self._for_these_images(calibration)
        self._info: CameraInfo | None = None
        self._parsed: tuple[CameraInfo, Calibration] | None = None
        self._subscriptions = [
            # First, so that a CameraInfo that waits beside its image is taken before it.
            MatchingSubscription(node, CameraInfo, topics.info, self._on_info),
            MatchingSubscription(node, topics.image_type, topics.image, on_image),
        ]

    def refresh_subscriptions(self) -> None:
        for subscription in self._subscriptions:
            subscription.refresh()

    def calibration_for(self, width: int, height: int) -> Calibration:
        """Raises UserError if there is none."""
        calibration = self._from_file or self._calibration_from_topic()
        if (calibration.width, calibration.height) != (width, height):
            origin = "the calibration file" if self._from_file else self._info_topic
            size = f"{calibration.width}x{calibration.height}"
            raise UserError(f"{origin} is for {size}, but the images are {width}x{height}")
        return calibration

    def _on_info(self, info: CameraInfo) -> None:
        # Stamps are not matched, as drivers send it once, late, or stamped by another clock.
        info.header.stamp.sec = info.header.stamp.nanosec = 0
        self._info = info

    def _calibration_from_topic(self) -> Calibration:
        info = self._info
        if info is None:
            raise UserError(f"nothing has come on {self._info_topic}")
        # Most drivers repeat it with every frame, and validating it takes far longer than comparing it.
        if self._parsed is None or self._parsed[0] != info:
            try:
                self._parsed = (info, self._for_these_images(calibration_from_message(info)))
            except UserError as error:
                raise UserError(f"{self._info_topic} is unusable: {error}") from error
        return self._parsed[1]

    def _for_these_images(self, calibration: Calibration) -> Calibration:
        return calibration.rectified() if self._is_rectified else calibration
