"""From raw images to the rectified ones that a calibration's R and P describe."""

from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.calibration import Calibration

_OUTSIDE = -1000.0


@lru_cache(maxsize=2)
def rectification_map(calibration: Calibration) -> Tensor | None:
    """For each rectified pixel, the raw x and y (H, W, 2); None if the images are rectified already."""
    c = calibration
    fisheye = c.distortion_model == "equidistant"
    if not (fisheye or c.D.any()) and np.allclose(c.R, np.eye(3)) and np.allclose(c.K, c.P[:, :3]):
        return None
    make = cv2.fisheye.initUndistortRectifyMap if fisheye else cv2.initUndistortRectifyMap
    x, y = make(c.K, c.D, c.R, c.P[:, :3], (c.width, c.height), cv2.CV_32FC1)
    # Beyond the radius it was fitted to, a polynomial folds back into the image.
    (dx_dv, dx_du), (dy_dv, dy_du) = np.gradient(x), np.gradient(y)
    unfolded = (dx_du > 0) & (dy_dv > 0) & (dx_du * dy_dv > dx_dv * dy_du)
    pixels = np.dstack([x, y])
    if not unfolded.all():
        _, regions = cv2.connectedComponents(unfolded.astype(np.uint8), connectivity=4)
        pixels[regions != regions[c.height // 2, c.width // 2]] = _OUTSIDE
    return torch.from_numpy(np.nan_to_num(pixels, nan=_OUTSIDE).clip(_OUTSIDE, 30000))


def rectify(image: Tensor, pixels: Tensor) -> Tensor:
    """uint8 (H, W, 3) to the same, black where the raw image has nothing."""
    if not image.is_cuda:  # OpenCV is ten times faster than torch here.
        return torch.from_numpy(cv2.remap(image.numpy(), pixels.numpy(), None, cv2.INTER_LINEAR))
    planes = sample_at(image[None].permute(0, 3, 1, 2).float(), pixels[None], image.shape[:2])
    return (planes[0].permute(1, 2, 0) + 0.5).to(torch.uint8, memory_format=torch.contiguous_format)


def rectified_image(image: np.ndarray, calibration: Calibration) -> np.ndarray:
    pixels = rectification_map(calibration)
    return image if pixels is None else rectify(torch.from_numpy(image), pixels).numpy()


def rectify_mask(mask: Tensor, pixels: Tensor) -> Tensor:
    """A coarse mask (1, 1, h, w) over the raw image to one over the rectified image."""
    coarse = F.interpolate(pixels[None].permute(0, 3, 1, 2), mask.shape[2:], mode="bilinear")
    return (sample_at(mask, coarse.permute(0, 2, 3, 1), pixels.shape[:2]) > 0.95).float()


def sample_at(planes: Tensor, pixels: Tensor, size: tuple[int, ...] | None = None) -> Tensor:
    """Bilinear samples of (B, C, H, W) at x and y (B, h, w, 2), in the pixels of an image of `size`."""
    height, width = size or planes.shape[2:]
    grid = torch.stack([(2 * pixels[..., 0] + 1) / width, (2 * pixels[..., 1] + 1) / height], dim=-1) - 1
    return F.grid_sample(planes, grid, align_corners=False)


def to_raw_points(camera: Calibration, rectified: np.ndarray) -> np.ndarray:
    """Pixels (N, 2) of the rectified image to those of the raw one."""
    rays = np.column_stack([rectified, np.ones(len(rectified))]) @ np.linalg.inv(camera.P[:, :3] @ camera.R).T
    project = cv2.fisheye.projectPoints if camera.distortion_model == "equidistant" else cv2.projectPoints
    return project(rays[:, None], np.zeros((3, 1)), np.zeros((3, 1)), camera.K, camera.D)[0].reshape(-1, 2)


def to_rectified_points(camera: Calibration, raw: np.ndarray) -> np.ndarray:
    projected = np.column_stack([camera.rays(raw), np.ones(len(raw))]) @ (camera.P[:, :3] @ camera.R).T
    return projected[:, :2] / projected[:, 2:]
