"""A probe is a pair's flow on a coarse grid (24, 32, 2), NaN where unsure. The rig is checked by it."""

from functools import lru_cache

import numpy as np

from surgical_perception.camera.lens import to_raw_points, to_rectified_points
from surgical_perception.camera.stereo_calibration import StereoCalibration

GRID = (24, 32)
MIN_MATCHES = 12
SURE_LOGIT = 1.5


def raw_matches(rig: StereoCalibration, probe: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the sure matches lie in the two images as they came, (N, 2) each."""
    sure = np.isfinite(probe[..., 0])
    left = _grid_points(rig)[sure]
    return to_raw_points(rig.left, left), to_raw_points(rig.right, left + probe[sure])


@lru_cache(maxsize=2)
def probe_of_one_image(rig: StereoCalibration) -> np.ndarray:
    """What the probe holds if both eyes get the same image."""
    left = _grid_points(rig)
    right = to_rectified_points(rig.right, to_raw_points(rig.left, left.reshape(-1, 2)))
    return (right.reshape(left.shape) - left).astype(np.float32)


def known_median(values: np.ndarray) -> float:
    known = np.sort(values[np.isfinite(values)])  # np.median takes five times as long on so few.
    return float(known[len(known) // 2] + known[(len(known) - 1) // 2]) / 2


def _grid_points(rig: StereoCalibration) -> np.ndarray:
    cells = np.dstack(np.meshgrid(np.arange(GRID[1]), np.arange(GRID[0])))
    return (cells + 0.5) * (rig.width / GRID[1], rig.height / GRID[0]) - 0.5
