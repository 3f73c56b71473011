"""What a sensor_msgs/CameraInfo says, whether it comes live, from a bag or from a file."""

from dataclasses import replace
from typing import Any

import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.errors import UserError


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


def _off_centre(calibration: Calibration) -> np.ndarray:
    return np.abs(calibration.K[:2, 2] / (calibration.width, calibration.height) - 0.5)


def _is_centred(calibration: Calibration) -> bool:
    return bool(_off_centre(calibration).max() < 0.15)


def _is_for_another_size(calibration: Calibration) -> bool:
    """No lens is this far off in both directions, but K is if the image was scaled and K was not."""
    return bool(_off_centre(calibration).min() > 0.2)
