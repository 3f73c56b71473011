"""Random views of images with depth, as another endoscope might have seen them."""

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.disparity import NOMINAL_DEPTH_M
from surgical_perception.sources.render import lens
from surgical_perception.sources.render.dice import Dice, pixel_grid


def augment(dice: Dice, images: Tensor, depths: Tensor, input_px: int) -> tuple[Tensor, Tensor]:
    """Crops, mirrors and rolls, behind smoke and a border, through a random camera."""
    # A wide frame around a round field shows the scene squeezed.
    squeezed = dice.chance(0.15, 1)
    zoom = dice.uniform(0.72, 1, 1) * torch.where(squeezed, dice.uniform(1.2, 2.4, 1), 1)
    scale = torch.cat(
        [zoom, torch.where(squeezed, 1, zoom * dice.uniform(0.85, 1.15, 1)).clamp(max=1)], dim=1
    )
    shift = dice.uniform(-1, 1, 2) * (1 - scale).clamp(min=0)
    roll = dice.normal(0.15) * dice.chance(0.4)
    turn = torch.stack([roll.cos(), -roll.sin(), roll.sin(), roll.cos()], dim=1).view(-1, 2, 2)
    scale[:, 0] *= 1 - 2 * dice.chance(0.5).float()

    def source(side: int) -> Tensor:
        scaled = pixel_grid(side, side, dice.device) * scale[:, None, None]
        return scaled @ turn[:, None] + shift[:, None, None]

    grid = source(input_px)
    images = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
    depths = F.grid_sample(depths, source(input_px // 2), mode="nearest", align_corners=False)
    field = lens.random_field(dice, input_px, input_px, 0.3) * (grid.abs().amax(-1) < 1)[:, None]
    depths = torch.where((F.avg_pool2d(field, 2) > 0.99) & (depths > 0), depths, torch.nan)
    depths = depths / depths.log().nanmean((2, 3), keepdim=True).exp()

    thickness = F.interpolate(depths.nan_to_num(1).clamp(max=3).sqrt(), input_px, mode="bilinear")
    images = lens.vary_colour(dice, lens.add_smoke(dice, images, 0.1, thickness))
    images = torch.lerp(lens.random_black(dice), lens.add_blur(dice, images, 0.3, 1.5), field)
    return lens.add_noise(dice, images, dice.log_uniform(0.2, 5)), depths * NOMINAL_DEPTH_M
