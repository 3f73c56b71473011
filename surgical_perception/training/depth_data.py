"""Images with depth for training and validation."""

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
from surgical_perception.sources.render.dice import Dice, dice_in_batches, pixel_grid
from surgical_perception.sources.render.scenes import Scenes
from surgical_perception.sources.rendered import RenderedSource
from surgical_perception.training.loop import Track

Item = TypeVar("Item")

_MAX_VALIDATION_FRAMES = 200
IMAGE_PX, DEPTH_PX = 256, 128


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
    for index, dice in enumerate(dice_in_batches(seed, count, batch, tiles.device)):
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
