"""The camera that CameraInfo messages state, for both rclpy and bags."""

from collections.abc import Sequence
from typing import Any

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.camera_info import calibration_from_message
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.sources.camera_setup import GIVE_CALIBRATION
from surgical_perception.sources.frame import Camera


def _camera_of(topics: Sequence[str], infos: Sequence[Any]) -> Camera:
    """From each eye's CameraInfo, left first: None where nothing has come."""
    eyes: list[Calibration] = []
    try:
        for topic, info in zip(topics, infos, strict=True):
            if info is None:
                raise UserError(f"there is nothing on {topic}")
            try:
                eyes.append(calibration_from_message(info))
            except UserError as error:
                raise UserError(f"{topic} is unusable: {error}") from error
        return Camera.of_rig(StereoCalibration(*eyes)) if len(eyes) == 2 else Camera(eyes[0])
    except UserError as error:
        fix = "" if len(eyes) == 2 else "; calibrate the camera"
        return Camera(eyes[0] if eyes else None, problem=f"{error}{fix}, or {GIVE_CALIBRATION}")


def _values_of(info: Any) -> tuple[Any, ...]:
    """Drivers repeat their CameraInfo, and comparing this is quicker than parsing it."""
    roi = info.roi
    region = roi.x_offset, roi.y_offset, roi.width, roi.height, info.binning_x, info.binning_y
    matrices = (bytes(matrix) for matrix in (info.k, info.d, info.r, info.p))
    return info.width, info.height, info.distortion_model, *region, *matrices


class StatedCamera:
    """The camera that the latest CameraInfo of each eye describes. Their stamps do not count, as drivers
    send them once, late, or by another clock.
    """

    def __init__(self, topics: Sequence[str]) -> None:
        self.topics = list(topics)
        self._infos: list[Any] = [None] * len(topics)
        self._values: list[Any] = [None] * len(topics)
        self.camera = _camera_of(self.topics, self._infos)

    def update(self, topic: str, info: Any) -> None:
        values = _values_of(info)
        for eye, name in enumerate(self.topics):
            if name == topic and values != self._values[eye]:
                self._infos[eye], self._values[eye] = info, values
                self.camera = _camera_of(self.topics, self._infos)
