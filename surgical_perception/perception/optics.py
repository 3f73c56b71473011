"""A calibration as the device needs it."""

import torch
from torch import Tensor

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.lens import rectification_map
from surgical_perception.camera.stereo_calibration import StereoCalibration


def maps_on(device: torch.device, calibration: Calibration | StereoCalibration | None) -> list[Tensor | None]:
    """The left and right rectification maps; None for an eye that needs none."""
    eyes = (
        (calibration.left, calibration.right)
        if isinstance(calibration, StereoCalibration)
        else (calibration, None)
    )
    maps = [None if eye is None else rectification_map(eye) for eye in eyes]
    return [None if pixels is None else torch.from_numpy(pixels).to(device) for pixels in maps]
