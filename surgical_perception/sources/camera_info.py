"""The camera that CameraInfo messages state, for both rclpy and bags."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.sources.camera_setup import GIVE_CALIBRATION
from surgical_perception.sources.frame import Camera


def calibration_from_message(info: Any) -> Calibration:
    """The camera of the images that come with `info`, after its region of interest and binning."""
    if not info.k.any():
        raise UserError("K is all zeros, as from an uncalibrated camera")
    # Single-camera drivers often leave what they do not use empty.
    distorted = any(info.d) or info.distortion_model == "equidistant"
    calibration = Calibration(
        info.width,
        info.height,
        K=info.k,
        D=np.array(info.d) if distorted else np.zeros(5),
        R=info.r if info.r.any() else np.eye(3),
        P=info.p if info.p.any() else np.column_stack([info.k.reshape(3, 3), np.zeros(3)]),
        distortion_model=info.distortion_model if distorted else "plumb_bob",
    )
    roi, binning = info.roi, (info.binning_x or 1, info.binning_y or 1)
    whole = (roi.width or info.width, roi.height or info.height) == (info.width, info.height)
    if not _is_centred(calibration):
        # Some drivers scale K to the binned image, and set the binning as well.
        binned = replace(calibration, width=info.width // binning[0], height=info.height // binning[1])
        if whole and binning != (1, 1) and _is_centred(binned):
            return binned
    if _is_for_another_size(calibration):
        raise UserError(
            f"its principal point ({calibration.K[0, 2]:.0f}, {calibration.K[1, 2]:.0f}) is far from the "
            f"centre of {info.width}x{info.height}, so K is for another size"
        )
    if not whole:
        calibration = calibration.cropped(roi.x_offset, roi.y_offset, roi.width, roi.height)
    return calibration.binned(*binning)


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


def _off_centre(calibration: Calibration) -> np.ndarray:
    return np.abs(calibration.K[:2, 2] / (calibration.width, calibration.height) - 0.5)


def _is_centred(calibration: Calibration) -> bool:
    return bool(_off_centre(calibration).max() < 0.15)


def _is_for_another_size(calibration: Calibration) -> bool:
    """No lens is this far off in both directions, but K is if the image was scaled and K was not."""
    return bool(_off_centre(calibration).min() > 0.2)
