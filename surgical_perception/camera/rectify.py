"""Rectifying tensors, by the maps that camera.lens makes."""

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.image import as_pixels
from surgical_perception.camera.lens import remap
from surgical_perception.camera.resample import sample_at


def rectify(image: Tensor, pixels: Tensor) -> Tensor:
    """uint8 (H, W, C) to the same, black where the raw image has nothing."""
    if not image.is_cuda:  # OpenCV is ten times faster than torch here.
        return torch.from_numpy(remap(image.numpy(), pixels.numpy())).view(image.shape)
    return as_pixels(sample_at(image[None].permute(0, 3, 1, 2).float(), pixels[None], image.shape[:2]))


def rectify_mask(mask: Tensor, pixels: Tensor) -> Tensor:
    """A coarse mask (1, 1, h, w) over the raw image to one over the rectified image."""
    coarse = F.interpolate(pixels[None].permute(0, 3, 1, 2), mask.shape[2:], mode="bilinear")
    return (sample_at(mask, coarse.permute(0, 2, 3, 1), pixels.shape[:2]) > 0.95).float()
