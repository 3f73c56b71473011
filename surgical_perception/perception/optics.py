"""What is fixed about a camera's image, as the device needs it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.lens import rectification_map
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError

_IGNORED_PX = 384


def maps_on(device: torch.device, calibration: Calibration | StereoCalibration | None) -> list[Tensor | None]:
    """The left and right rectification maps; None for an eye that needs none."""
    eyes = (
        (calibration.left, calibration.right)
        if isinstance(calibration, StereoCalibration)
        else (calibration, None)
    )
    maps = [None if eye is None else rectification_map(eye) for eye in eyes]
    return [None if pixels is None else torch.from_numpy(pixels).to(device) for pixels in maps]


def ignored_on(device: torch.device, mask: np.ndarray) -> Tensor:
    """A user's mask (H, W) or (H, W, C), as 1 wherever a cell holds a pixel that is not zero."""
    if not isinstance(mask, np.ndarray) or mask.ndim not in (2, 3) or not mask.size:
        raise UserError("the mask to ignore must be an HxW array, non-zero where the image is to be ignored")
    marked = (mask != 0).reshape(*mask.shape[:2], -1).any(axis=2)
    return F.adaptive_max_pool2d(torch.from_numpy(marked)[None, None].float(), _IGNORED_PX).to(device)
