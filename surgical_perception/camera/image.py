"""What counts as an image, and how one becomes a network's input."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.limits import MAX_SIDE_PX, MIN_SIDE_PX
from surgical_perception.errors import UserError


def check_image(image: np.ndarray, calibration: Calibration | None = None) -> None:
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] != (3,):
        actual = f"{image.shape} {image.dtype}" if isinstance(image, np.ndarray) else type(image).__name__
        raise UserError(f"an image must be an HxWx3 uint8 RGB array, not {actual}")
    height, width = image.shape[:2]
    if min(height, width) < MIN_SIDE_PX or max(height, width) > MAX_SIDE_PX:
        raise UserError(f"an image's sides must be {MIN_SIDE_PX} to {MAX_SIDE_PX} px, not {width}x{height}")
    if calibration is not None and (width, height) != (calibration.width, calibration.height):
        raise UserError(
            f"the image is {width}x{height} but the calibration is for {calibration.width}x"
            f"{calibration.height}; calibrate at the size that the camera sends"
        )


def to_grey(images: Tensor) -> Tensor:
    """RGB (B, 3, H, W) to luma (B, 1, H, W)."""
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]


def redness(images: Tensor) -> Tensor:
    """RGB (B, 3, H, W) to (B, 1, H, W): 0 for grey, and about 0.1 to 0.5 for tissue in any light."""
    red, _, blue = images.split(1, dim=1)
    return (red - blue).div_(red + blue + 0.1)


def grey_pixels(pixels: Tensor) -> Tensor:
    """uint8 (H, W, 3 or 1) to luma (H, W, 1)."""
    if pixels.shape[2] == 1:
        return pixels
    if not pixels.is_cuda:
        return torch.from_numpy(cv2.cvtColor(pixels.numpy(), cv2.COLOR_RGB2GRAY))[..., None]
    return as_pixels(to_grey(pixels[None].permute(0, 3, 1, 2).float()))


def shrink_pixels(pixels: Tensor, size: tuple[int, int]) -> Tensor:
    """uint8 (H, W, C) to (h, w, C). It halves while it can, which is quick and aliases little."""
    while pixels.shape[0] >= 2 * size[0] and pixels.shape[1] >= 2 * size[1]:
        pixels = _resized(pixels, (pixels.shape[0] // 2, pixels.shape[1] // 2))
    height, width = pixels.shape[:2]
    if height >= 2 * size[0]:
        pixels = _resized(pixels, (height // 2, width))
    elif width >= 2 * size[1]:
        pixels = _resized(pixels, (height, width // 2))
    return pixels if pixels.shape[:2] == size else _resized(pixels, size)


def _resized(pixels: Tensor, size: tuple[int, int]) -> Tensor:
    """Bilinear. At half the size, that gives the mean of each 2x2 square."""
    if not pixels.is_cuda:
        return torch.from_numpy(cv2.resize(pixels.numpy(), size[::-1])).view(*size, -1)
    return as_pixels(F.interpolate(pixels[None].permute(0, 3, 1, 2).float(), size, mode="bilinear"))


def as_planes(pixels: Tensor) -> Tensor:
    """uint8 (H, W, C) to float (1, C, H, W) in 0..1."""
    return pixels[None].permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format).div_(255)


def as_pixels(levels: Tensor) -> Tensor:
    """Float (1, C, H, W) in 0..255 to uint8 (H, W, C)."""
    return (levels[0].permute(1, 2, 0) + 0.5).to(torch.uint8, memory_format=torch.contiguous_format)


def shrink(image: Tensor, height: int, width: int) -> Tensor:
    """uint8 (H, W, 3) to float (1, 3, height, width) in 0..1, antialiased."""
    planes = image[None].permute(0, 3, 1, 2)
    # Only the CPU has a kernel for uint8. It is ten times faster; the second pass averages its rounding.
    if not image.is_cuda and planes.shape[3] != width:
        planes = F.interpolate(planes, (planes.shape[2], width), mode="bilinear", antialias=True)
    planes = planes.to(torch.float32, memory_format=torch.contiguous_format)
    if planes.shape[2:] != (height, width):
        planes = F.interpolate(planes, (height, width), mode="bilinear", antialias=True)
    return planes / 255
