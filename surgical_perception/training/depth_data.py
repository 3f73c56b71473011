"""Images with depth, for training and validation.

A sample is an image, uint8 (3, 256, 256), and its depth, float16 (1, 128, 128) with NaN where it is unknown.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.evaluation.data_sets import scared_frames, scared_split
from surgical_perception.sources import Frame
from surgical_perception.sources.render.dice import Dice, dice_in_batches, pixel_grid
from surgical_perception.sources.render.scenes import Scenes, View
from surgical_perception.sources.rendered import RenderedSource
from surgical_perception.training.run import Run
from surgical_perception.training.samples import SampleFile, Samples

Item = TypeVar("Item")

MAX_VALIDATION_FRAMES = 200
IMAGE_PX, DEPTH_PX = 256, 128


def photo_sample(image: np.ndarray, depth: np.ndarray) -> tuple[Tensor, Tensor]:
    """As a batch of one."""
    image = cv2.resize(image, (IMAGE_PX, IMAGE_PX), interpolation=cv2.INTER_AREA)
    depths = F.interpolate(torch.from_numpy(depth)[None, None], DEPTH_PX, mode="nearest-exact")
    return torch.from_numpy(image).permute(2, 0, 1)[None], depths.half()


def scene_sample(view: View) -> tuple[Tensor, Tensor]:
    return (view.image * 255).round().byte(), (1 / F.avg_pool2d(1 / view.depth, 2)).half()


def known_part(image: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part of the image that has depth, so that a wide border does not waste pixels."""
    left, top, width, height = cv2.boundingRect(np.isfinite(depth).astype(np.uint8))
    window = np.s_[top : top + height, left : left + width]
    return image[window], depth[window]


def draw_with_depth(samples: Samples, dice: Dice) -> tuple[Tensor, Tensor]:
    images, depths = samples.draw(dice)
    return images / 255, depths.float()


def frames_file(run: Run, name: str, made_from: Any, frames: Iterable[Frame]) -> SampleFile:
    """Those that have a depth. `frames` are read only if the file must be made."""
    return run.file(
        name,
        made_from,
        lambda _: (
            photo_sample(frame.image, frame.depth_m)
            for frame in run.track(frames, name.replace("_", " "))
            if frame.depth_m is not None
        ),
    )


@dataclass(frozen=True)
class ValidationFrames:
    """Few enough to validate on often, and read from the disk each time."""

    samples: Samples

    def __iter__(self) -> Iterator[Frame]:
        for images, depths in self.samples.evenly(MAX_VALIDATION_FRAMES):
            depth = F.interpolate(depths.float(), IMAGE_PX)[0, 0].cpu().numpy()
            yield Frame(images[0].permute(1, 2, 0).contiguous().cpu().numpy(), 0.0, "", depth_m=depth)


def thinned(items: Sequence[Item]) -> Sequence[Item]:
    """Evenly spaced, and few enough to validate on often."""
    return items[:: 1 + len(items) // MAX_VALIDATION_FRAMES]


def rendered_validation() -> dict[str, Iterable[Frame]]:
    return {"rendered": [next(iter(RenderedSource(-seed, 320, 256))) for seed in range(1, 5)]}


def scared_validation(run: Run, root: Path, splits: Path | None) -> dict[str, Iterable[Frame]]:
    listed = [
        (folder, index) for folder, indices in scared_split(root, splits, "val").items() for index in indices
    ]
    groups = [
        (folder, [i for _, i in entries]) for folder, entries in groupby(thinned(listed), lambda x: x[0])
    ]
    frames = (frame for folder, indices in groups for frame in scared_frames(folder, indices))
    return {
        "SCARED validation": ValidationFrames(
            run.all_of(frames_file(run, "SCARED_validation", groups, frames))
        )
    }


def rendered_views(tiles: Tensor, count: int, seed: int) -> Iterator[View]:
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
        yield view
