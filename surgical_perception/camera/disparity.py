"""From disparity to metres."""

import numpy as np

from surgical_perception.camera.stereo_calibration import StereoCalibration

MAX_DEPTH_M = 1.0  # No body is deeper, and such a disparity is mostly error.


def depth_from_disparity(rig: StereoCalibration, disparity: np.ndarray) -> np.ndarray:
    parallax, product = disparity - rig.disparity_at_infinity_px, rig.focal_px * rig.baseline_m
    return product / np.where(parallax > product / MAX_DEPTH_M, parallax, np.nan)
