"""What comes between a scene and the file: smoke, the camera's flaws and the black border.

Each takes RGB or grey images (B, C, H, W) in 0..1 and changes a random `share` of them.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.sources.render.dice import Dice, pixel_grid


def add_smoke(dice: Dice, images: Tensor, share: float, thickness: Tensor | float = 1.0) -> Tensor:
    """`thickness` is how much air lies before each pixel, about 1."""
    height, width = images.shape[2:]
    wisps = (1 + 0.4 * dice.clouds(1, 4, height, width) + 0.12 * dice.clouds(1, 11, height, width)).clamp(
        min=0
    )
    density = dice.uniform(0.05, 0.9, 1, 1, 1) * dice.chance(share, 1, 1, 1)
    colour = dice.uniform(0.4, 0.8, 1, 1, 1) + dice.normal(0.03, images.shape[1], 1, 1)
    return torch.lerp(colour, images, torch.exp(-density * wisps * thickness))


def vary_colour(dice: Dice, images: Tensor, strength: float = 1.0) -> Tensor:
    """Saturation, white balance, exposure, gamma and uneven light."""
    grey = images.mean(1, keepdim=True)
    images = (grey + (images - grey) * dice.normal(0.2 * strength, 1, 1, 1).exp()).clamp(min=1e-4)
    uneven = dice.clouds(1, 3, *images.shape[2:]) * dice.uniform(0, 0.12, 1, 1, 1)
    gain = (strength * (dice.normal(0.06, images.shape[1], 1, 1) + dice.normal(0.17, 1, 1, 1) + uneven)).exp()
    gamma = dice.normal(0.18 * strength, 1, 1, 1).exp()
    return (0.55 * (images / 0.55) ** gamma * gain).clamp(0, 1)


def add_blur(dice: Dice, images: Tensor, share: float, max_sigma_px: float) -> Tensor:
    """Defocus or motion: a Gaussian of any shape. It is symmetric, so nothing moves."""
    batch, reach = len(images), int(2 * max_sigma_px + 0.5)
    offsets = pixel_grid(2 * reach + 1, 2 * reach + 1, images.device) * (reach + 0.5)
    long = 0.1 + dice.uniform(0.2, max_sigma_px, 1, 1) * dice.chance(share, 1, 1)
    short = (long * dice.uniform(0, 1, 1, 1)).clamp(min=0.3)
    angle = dice.uniform(0, torch.pi, 1, 1)
    along = offsets[..., 0] * angle.cos() + offsets[..., 1] * angle.sin()
    across = offsets[..., 1] * angle.cos() - offsets[..., 0] * angle.sin()
    kernel = torch.exp(-0.5 * ((along / long).square() + (across / short).square()))
    kernel = (kernel / kernel.sum((1, 2), keepdim=True))[:, None]
    padded = F.pad(images, (reach,) * 4, mode="replicate").transpose(0, 1)
    return F.conv2d(padded, kernel, groups=batch).transpose(0, 1)


def add_noise(dice: Dice, images: Tensor, sigma: Tensor) -> Tensor:
    """`sigma` (B,) is in grey levels; the result is rounded to them."""
    noise = dice.normal(1, *images.shape[1:]) * sigma.view(-1, 1, 1, 1)
    return (images * 255 + noise).round().clamp(0, 255) / 255


def random_field(dice: Dice, height: int, width: int, share: float) -> Tensor:
    """1 inside a round or rectangular field of view and 0 on its border, (B, 1, H, W)."""
    offset = (pixel_grid(height, width, dice.device) - dice.normal(0.04, 1, 1, 2)).abs()
    radius = dice.uniform(0.55, 1.25, 1, 1)
    across = offset[..., 0] / radius
    down = offset[..., 1] / (radius * dice.uniform(1, 1.8, 1, 1)).clamp(min=0.9)
    box = torch.maximum(offset[..., 0] / radius, offset[..., 1] / dice.uniform(0.8, 1.1, 1, 1))
    level = torch.where(dice.chance(0.75, 1, 1), torch.hypot(across, down), box)
    field = ((1 - level) * dice.uniform(30, 150, 1, 1)).clamp(0, 1)
    return torch.where(dice.chance(share, 1, 1), field, 1)[:, None]


def random_black(dice: Dice) -> Tensor:
    """A border's colour (B, 3, 1, 1): recorders lift and tint black."""
    return (dice.uniform(-0.06, 0.09, 1, 1, 1) + dice.normal(0.015, 3, 1, 1)).clamp(min=0)
