"""Stills with their instruments marked, and rendered instruments, kept on the device as bytes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.field import FIELD_PX, field_mask, field_to_the_edge
from surgical_perception.camera.image import to_grey
from surgical_perception.sources.masked_stills import MaskedStill
from surgical_perception.sources.render.cutouts import random_cutouts
from surgical_perception.sources.render.dice import Dice, dice_in_batches

# Its operation, an RGB image, and each pixel's chance of showing an instrument, from 0 to 255.
Example = tuple[str, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class StillPool:
    planes: Tensor  # uint8 (N, 5, S, S): RGB, the chance of an instrument, and the endoscope's field.
    cumulative_shares: Tensor

    @classmethod
    def of(cls, examples: Iterable[Example], side_px: int, device: torch.device) -> "StillPool":
        operations, planes = [], []
        for operation, image, chance in examples:
            small = cv2.resize(np.dstack([image, chance]), (side_px, side_px), interpolation=cv2.INTER_AREA)
            operations.append(operation)
            planes.append(torch.from_numpy(small).permute(2, 0, 1))
        batches = (torch.stack(planes[start : start + 32]) for start in range(0, len(planes), 32))
        # Frames of one operation are much alike, so a long one must not crowd out the others.
        counts = Counter(operations)
        weights = torch.tensor([counts[operation] ** -0.5 for operation in operations], device=device)
        return cls(torch.cat([_with_field(x.to(device)) for x in batches]), weights.cumsum(0) / weights.sum())

    def draw(self, dice: Dice) -> Tensor:
        chosen = torch.searchsorted(self.cumulative_shares, dice.uniform(0, 1))
        return self.planes[chosen.clamp(max=len(self.planes) - 1)] / 255


def labelled_examples(stills: Iterable[MaskedStill], by_model: bool) -> Iterator[Example]:
    """A model's masks hold chances; in any other, all but 0 is an instrument."""
    for still in stills:
        image, mask = still.read()
        chance = mask if by_model else (mask > 0) * np.uint8(255)
        yield still.operation, image, chance.astype(np.uint8)


def rendered_cutouts(count: int, side_px: int, seed: int, device: torch.device) -> Iterator[Tensor]:
    """Batches of bytes that add up to `count`."""
    for dice in dice_in_batches(seed, count, 128 if device.type == "cuda" else 2, device):
        yield (random_cutouts(dice, side_px) * 255).round().byte()


def _with_field(planes: Tensor) -> Tensor:
    images = planes[:, :3] / 255
    field = field_mask(F.adaptive_avg_pool2d(images, FIELD_PX))
    # Thick smoke looks like a covered lens, which has no field.
    field = torch.where(field.mean((2, 3), keepdim=True) < 0.1, 1, field_to_the_edge(field, to_grey(images)))
    return torch.cat([planes, (field * 255).byte()], dim=1)
