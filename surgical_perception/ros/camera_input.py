"""A camera's topics: its frames, paired if it has two eyes, and the calibration that fits them."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.pairing import Pairing
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.ros.eye_input import EyeInput
from surgical_perception.ros.parameters import PerceptionParameters
from surgical_perception.ros.report import Report
from surgical_perception.ros.topics import camera_topics, explain_silence
from surgical_perception.sources.image_decoding import rgb_from_message, stamp_ns_of

Messages = tuple[Image | CompressedImage, ...]  # one for each eye, left first

_SILENCE_S = 3.0
_rig_of = lru_cache(maxsize=1)(StereoCalibration)


@dataclass(frozen=True)
class View:
    images: list[NDArray[np.uint8]]  # left first
    calibration: Calibration | None  # of the left or only eye
    rig: StereoCalibration | None
    calibration_problem: str | None  # why one that the mode needs is missing, and the fix


class CameraInput:
    def __init__(
        self, node: Node, settings: PerceptionParameters, report: Report, on_frame: Callable[[Messages], None]
    ) -> None:
        self._node, self._stereo, self._report, self._on_frame = node, settings.stereo, report, on_frame
        topics, files = camera_topics(node, settings), _load_calibrations(settings)
        self._eyes = [
            EyeInput(
                node, topics[index], files[index], settings.rectification, partial(self._on_image, index)
            )
            for index in range(len(topics))
        ]
        self.topics = [eye.image for eye in topics]
        self._pairing: Pairing[Image | CompressedImage] = Pairing()
        self._heard_at_s = [math.inf] * len(topics)
        self._unpaired_since_s = math.inf

    def refresh_subscriptions(self) -> None:
        """Nothing is received, or missed, until this is first called."""
        self._heard_at_s = [min(at_s, time.monotonic()) for at_s in self._heard_at_s]
        for eye in self._eyes:
            eye.refresh_subscriptions()

    def view(self, messages: Messages) -> View:
        """Raises BrokenFrame."""
        images = [rgb_from_message(message) for message in messages]
        eyes: list[Calibration] = []
        rig = problem = None
        try:
            for eye, image in zip(self._eyes, images, strict=True):
                eyes.append(eye.calibration_for(image.shape[1], image.shape[0]))
            rig = _rig_of(*eyes) if self._stereo else None
        except UserError as error:
            fix = "" if len(eyes) == 2 else "; calibrate the camera at this size with camera_calibration"
            problem = f"{error}{fix}, or give calibration:={'FOLDER' if self._stereo else 'FILE'}"
        return View(images, eyes[0] if eyes else None, rig, problem)

    def explain_silence(self) -> str | None:
        """Why no frames come out, if none have for a while."""
        long_ago_s = time.monotonic() - _SILENCE_S
        if silent := [t for t, at_s in zip(self.topics, self._heard_at_s, strict=True) if at_s < long_ago_s]:
            return explain_silence(self._node, silent[0])
        if self._unpaired_since_s < min(self._heard_at_s) - _SILENCE_S:
            return (
                "both eyes send frames, but no two are stamped within half a frame period (see skew_ms); "
                "have both drivers stamp by one clock"
            )
        return None

    def _on_image(self, index: int, message: Image | CompressedImage) -> None:
        self._heard_at_s[index] = time.monotonic()
        if not self._stereo:
            self._on_frame((message,))
            return
        pair, given_up = self._pairing.add(index, stamp_ns_of(message.header), message)
        self._unpaired_since_s = math.inf if pair else min(self._unpaired_since_s, time.monotonic())
        for _ in range(given_up):
            self._report.count("received", "unpaired")
        if self._pairing.skew_ns is not None:
            self._report.set_fact("skew_ms", f"{self._pairing.skew_ns / 1e6:.1f}")
        if pair:
            self._on_frame(pair)


def _load_calibrations(settings: PerceptionParameters) -> list[Calibration | None]:
    if not settings.calibration:
        return [None, None]
    if not settings.stereo:
        return [Calibration.load(settings.calibration)]
    rig = StereoCalibration.load(settings.calibration)
    return [rig.left, rig.right]
