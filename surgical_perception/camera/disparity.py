"""From disparity to metres."""

import numpy as np

from surgical_perception.camera.stereo_calibration import StereoCalibration

MAX_DEPTH_M = 1.0  # No body is deeper, and such a disparity is mostly error.
NOMINAL_DEPTH_M = 0.06  # Depth of unknown scale is brought to this.


def depth_from_disparity(rig: StereoCalibration, disparity: np.ndarray) -> np.ndarray:
    parallax, product = disparity - rig.disparity_at_infinity_px, rig.focal_px * rig.baseline_m
    return product / np.where(parallax > product / MAX_DEPTH_M, parallax, np.nan)


def relative_depth(rig: StereoCalibration, disparity: np.ndarray, vertical_px: float) -> np.ndarray:
    """Depth of unknown scale, for a calibration that is in doubt. Its median is `NOMINAL_DEPTH_M`."""
    parallax = disparity - np.float32(rig.disparity_at_infinity_px)
    sample = parallax[::8, ::8]
    if not np.isfinite(sample).any():
        return parallax
    typical_px = float(np.nanmedian(sample))
    # A sideways error as large as the vertical one may have used the parallax up.
    lifted_px = max(typical_px, 3 * vertical_px)
    parallax += lifted_px - typical_px
    return NOMINAL_DEPTH_M * lifted_px / np.where(parallax > lifted_px / 10, parallax, np.nan)
