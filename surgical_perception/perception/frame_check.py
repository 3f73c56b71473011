"""Whether a frame's images suit the camera that a pipeline was given."""

import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.image import check_image
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError


def check_frame(
    camera: Calibration | StereoCalibration | None,
    left: np.ndarray,
    right: np.ndarray | None,
    ignore: np.ndarray | None,
) -> None:
    if isinstance(camera, StereoCalibration):
        if right is None:
            raise UserError("there is a stereo rig, so give the left and the right image")
        check_image(left, camera.left)
        check_image(right, camera.right)
    elif right is not None:
        raise UserError("a right image needs a rig; give StereoCalibration.load(...) as the calibration")
    else:
        check_image(left, camera)
    if ignore is not None and ignore.shape[:2] != left.shape[:2]:
        sizes = [f"{image.shape[1]}x{image.shape[0]}" for image in (ignore, left)]
        raise UserError(f"the mask to ignore is {sizes[0]} but the image is {sizes[1]}; draw it on a frame")
