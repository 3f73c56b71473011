"""Between raw images and the rectified ones that a calibration's R and P describe, without torch."""

from functools import lru_cache

import cv2
import numpy as np

from surgical_perception.camera.calibration import Calibration

_OUTSIDE = -1000.0
_BAND_ROWS = 64


@lru_cache(maxsize=2)
def rectification_map(calibration: Calibration) -> np.ndarray | None:
    """For each rectified pixel, the raw x and y (H, W, 2); None if the images are rectified already.

    Callers share the array, so they must not write to it.
    """
    c = calibration
    fisheye = c.distortion_model == "equidistant"
    if not (fisheye or c.D.any()) and np.allclose(c.R, np.eye(3)) and np.allclose(c.K, c.P[:, :3]):
        return None
    make = cv2.fisheye.initUndistortRectifyMap if fisheye else cv2.initUndistortRectifyMap
    x, y = make(c.K, c.D, c.R, c.P[:, :3], (c.width, c.height), cv2.CV_32FC1)
    folded = _beyond_the_fold(x, y)
    if folded is not None:
        x[folded] = y[folded] = _OUTSIDE
    pixels = cv2.patchNaNs(cv2.merge([x, y]), _OUTSIDE)
    return pixels.clip(_OUTSIDE, 30000, out=pixels)


def _beyond_the_fold(x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Beyond the radius it was fitted to, a polynomial folds back into the image.

    A rational one's fold may be a thin ring, so every pixel is looked at.
    """
    unfolded = np.empty(x.shape, bool)
    for top in range(0, len(x), _BAND_ROWS):  # A band stays in the cache.
        start = max(top - 1, 0)
        dx_du, dx_dv, dy_du, dy_dv = (
            cv2.Sobel(
                plane[start : top + _BAND_ROWS + 1], -1, du, dv, ksize=1, borderType=cv2.BORDER_REPLICATE
            )
            for plane in (x, y)
            for du, dv in ((1, 0), (0, 1))
        )
        band = (dx_du > 0) & (dy_dv > 0) & (dx_du * dy_dv > dx_dv * dy_du)
        unfolded[top : top + _BAND_ROWS] = band[top - start :][:_BAND_ROWS]
    if unfolded.all():
        return None
    _, regions = cv2.connectedComponents(unfolded.view(np.uint8), connectivity=4)
    return regions != regions[len(x) // 2, x.shape[1] // 2]


def remap(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Black where the raw image has nothing."""
    return cv2.remap(image, pixels, None, cv2.INTER_LINEAR)


def rectified_image(image: np.ndarray, calibration: Calibration) -> np.ndarray:
    pixels = rectification_map(calibration)
    return image if pixels is None else remap(image, pixels)


def to_raw_points(camera: Calibration, rectified: np.ndarray) -> np.ndarray:
    """Pixels (N, 2) of the rectified image to those of the raw one."""
    rays = np.column_stack([rectified, np.ones(len(rectified))]) @ np.linalg.inv(camera.P[:, :3] @ camera.R).T
    return project(camera, rays)


def project(camera: Calibration, points: np.ndarray) -> np.ndarray:
    """Points (N, 3) in the raw camera's frame to its pixels."""
    through = cv2.fisheye.projectPoints if camera.distortion_model == "equidistant" else cv2.projectPoints
    return through(points[:, None], np.zeros((3, 1)), np.zeros((3, 1)), camera.K, camera.D)[0].reshape(-1, 2)


def to_rectified_points(camera: Calibration, raw: np.ndarray) -> np.ndarray:
    projected = np.column_stack([camera.rays(raw), np.ones(len(raw))]) @ (camera.P[:, :3] @ camera.R).T
    return projected[:, :2] / projected[:, 2:]
