"""Images with depth for training, held on the device, and random views of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.evaluation.data_sets import scared_frames, scared_split
from surgical_perception.sources import Frame
from surgical_perception.sources.render import lens
from surgical_perception.sources.render.dice import Dice, pixel_grid
from surgical_perception.sources.render.scenes import Scenes
from surgical_perception.sources.rendered import RenderedSource
from surgical_perception.training.loop import Track

Item = TypeVar("Item")

_MAX_VALIDATION_FRAMES = 200
IMAGE_PX, DEPTH_PX = 256, 128
NOMINAL_DEPTH_M = 0.06  # One image cannot show its scale, so every label is brought to this.


@dataclass(frozen=True)
class Samples:
    images: Tensor  # uint8 (N, 3, IMAGE_PX, IMAGE_PX)
    depths: Tensor  # float16 (N, 1, DEPTH_PX, DEPTH_PX), NaN where unknown

    @classmethod
    def joined(cls, parts: Iterable["Samples"]) -> "Samples":
        images, depths = zip(*((part.images, part.depths) for part in parts), strict=True)
        return cls(torch.cat(images), torch.cat(depths))

    @classmethod
    def of_photo(cls, image: np.ndarray, depth: np.ndarray, device: torch.device) -> "Samples":
        image = cv2.resize(image, (IMAGE_PX, IMAGE_PX), interpolation=cv2.INTER_AREA)
        depths = F.interpolate(torch.from_numpy(depth)[None, None], DEPTH_PX, mode="nearest-exact")
        return cls(torch.from_numpy(image).permute(2, 0, 1)[None].to(device), depths.half().to(device))

    @classmethod
    def of_field(cls, image: np.ndarray, depth: np.ndarray, device: torch.device) -> "Samples":
        """The part of the image that has depth, so that a wide border does not waste pixels."""
        left, top, width, height = cv2.boundingRect(np.isfinite(depth).astype(np.uint8))
        window = np.s_[top : top + height, left : left + width]
        return cls.of_photo(image[window], depth[window], device)

    def as_frame(self) -> Frame:
        depth = F.interpolate(self.depths.float(), IMAGE_PX)[0, 0].cpu().numpy()
        return Frame(self.images[0].permute(1, 2, 0).contiguous().cpu().numpy(), 0.0, "", depth_m=depth)

    def draw(self, dice: Dice) -> tuple[Tensor, Tensor]:
        chosen = dice.index(len(self.images))
        return self.images[chosen] / 255, self.depths[chosen].float()


def thinned(items: Sequence[Item]) -> Sequence[Item]:
    """Evenly spaced, and few enough to validate on often."""
    return items[:: 1 + len(items) // _MAX_VALIDATION_FRAMES]


def rendered_validation() -> dict[str, list[Frame]]:
    return {"rendered": [next(iter(RenderedSource(-seed, 320, 256))) for seed in range(1, 5)]}


def scared_validation(root: Path, splits: Path | None, track: Track) -> dict[str, list[Frame]]:
    listed = [
        (folder, index) for folder, indices in scared_split(root, splits, "val").items() for index in indices
    ]
    groups = groupby(thinned(listed), key=lambda entry: entry[0])
    frames = (frame for folder, entries in groups for frame in scared_frames(folder, [i for _, i in entries]))
    cpu = torch.device("cpu")
    small = [
        Samples.of_photo(f.image, f.depth_m, cpu)
        for f in track(frames, "validation frames")
        if f.depth_m is not None
    ]
    return {"SCARED validation": [sample.as_frame() for sample in small]}


def rendered_samples(tiles: Tensor, count: int, seed: int) -> Iterator[Samples]:
    """Batches that add up to `count` scenes, an eighth of them lumens."""
    batch = 64 if tiles.is_cuda else 4
    for index, done in enumerate(range(0, count, batch)):
        dice = Dice(seed * 1_000_003 + index, min(batch, count - done), tiles.device)
        lumen = index % 8 == 7
        tan_half_fov = dice.uniform(0.5, 0.85)
        scenes = Scenes(dice, tiles, tan_half_fov, lumen=lumen, instrument_share=0.1 if lumen else 0.4)
        grid = pixel_grid(IMAGE_PX, IMAGE_PX, tiles.device) * F.pad(
            dice.uniform(0.6, 1, 1, 1, 1), (1, 0), value=1
        )
        radius = grid.norm(dim=-1, keepdim=True)
        if lumen:  # A flexible scope has a fisheye lens, of 120 to 170 degrees.
            angle = (radius * dice.uniform(1.05, 1.5, 1, 1, 1)).clamp(max=1.45)
            view = scenes.render(grid / radius * angle.tan())
        else:
            barrel = 1 + dice.uniform(0, 0.08, 1, 1, 1) * radius.square()
            view = scenes.render(grid * barrel * tan_half_fov.view(-1, 1, 1, 1))
        yield Samples((view.image * 255).round().byte(), (1 / F.avg_pool2d(1 / view.depth, 2)).half())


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
        return (pixel_grid(side, side, dice.device) * scale[:, None, None]) @ turn[:, None] + shift[
            :, None, None
        ]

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
