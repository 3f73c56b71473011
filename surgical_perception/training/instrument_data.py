"""Stills with their instruments marked, and rendered instruments, as samples on disk.

A still is bytes (5, S, S): RGB, the chance of an instrument and the endoscope's field. It may have a second
tensor, the logarithm of its depth as float16 (1, S, S).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.field import FIELD_PX, field_mask, field_to_the_edge
from surgical_perception.camera.image import to_grey
from surgical_perception.errors import UserError
from surgical_perception.sources.masked_stills import MaskedStill, find_masked_stills, of_operations
from surgical_perception.sources.render.cutouts import random_cutouts
from surgical_perception.sources.render.dice import Dice, dice_in_batches
from surgical_perception.training.run import Run
from surgical_perception.training.samples import Notes, Samples

STORED_PX = 352  # Crops of a still that is kept larger than the network's input stay sharp.
# Its operation, an RGB image, and each pixel's chance of showing an instrument, from 0 to 255.
Example = tuple[str, np.ndarray, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class MaskedStillsRecipe:
    stills: Path
    masks: Path
    hold_out: tuple[str, ...] = ()
    model_labelled: tuple[Path, ...] = ()  # Folders of stills.
    model_masks: tuple[Path, ...] = ()
    cutouts: int = 300

    def split(self) -> tuple[list[MaskedStill], ...]:
        """The stills with given masks to train on and to score on, then the model-labelled ones likewise."""
        if len(self.model_labelled) != len(self.model_masks):
            raise UserError("each --model-labelled needs its --model-masks; make them with `train label`")
        given = find_masked_stills(self.stills, self.masks)
        known = {still.path.resolve() for still in given}
        by_model = [
            still
            for folders in zip(self.model_labelled, self.model_masks, strict=True)
            for still in find_masked_stills(*folders)
            if still.path.resolve() not in known
        ]
        held_out = set(of_operations(given + by_model, self.hold_out))
        if held_out.issuperset(given):
            raise UserError(f"every operation in {self.stills} is held out; leave some to train on")
        return tuple(
            [still for still in stills if (still in held_out) == is_scored]
            for stills in (given, by_model)
            for is_scored in (False, True)
        )


class StillPool:
    """Frames of one operation are much alike, so an operation counts by the root of its length."""

    def __init__(
        self, run: Run, name: str, made_from: Any, stills: Iterable[tuple[str, Sequence[Tensor]]]
    ) -> None:
        """`stills` are batches, one operation after another. They are read only if the file must be made."""

        def make(notes: Notes) -> Iterator[Sequence[Tensor]]:
            lengths = notes["lengths"] = []
            last = None
            for operation, batch in run.track(stills, name.replace("_", " ")):
                lengths += [0] * (operation != last)
                lengths[-1] += len(batch[0])
                last = operation
                yield batch

        file = run.file(name, made_from, make)
        self.samples = run.all_of(file)
        self._lengths = torch.tensor(file.contents.notes["lengths"], device=run.device)
        self._starts = self._lengths.cumsum(0) - self._lengths
        self._cumulative_shares = self._lengths.sqrt().cumsum(0) / self._lengths.sqrt().sum()

    def draw(self, dice: Dice) -> Tensor:
        """(B, 6, S, S): the five planes in 0..1, and the log depth, which is NaN where it is unknown."""
        chosen = torch.searchsorted(self._cumulative_shares, dice.uniform(0, 1))
        chosen = chosen.clamp(max=len(self._lengths) - 1)
        rows = self._starts[chosen] + dice.index(2**31) % self._lengths[chosen]
        planes, *log_depth = self.samples.read(rows.tolist())
        if not log_depth:
            return F.pad(planes / 255, (0, 0, 0, 0, 0, 1), value=torch.nan)
        return torch.cat([planes / 255, log_depth[0].float()], dim=1)


def share_out(batch: int, pools: Sequence[tuple[StillPool, float]]) -> list[tuple[StillPool, int]]:
    """How many of a batch each pool gives. The first takes what the others leave."""
    counts = [(pool, int(share * batch + 0.3)) for pool, share in pools[1:] if pool.samples]
    counts.insert(0, (pools[0][0], batch - sum(count for _, count in counts)))
    return [(pool, count) for pool, count in counts if count]


def still_planes(image: np.ndarray, chance: np.ndarray) -> Tensor:
    """As a batch of one."""
    small = cv2.resize(np.dstack([image, chance]), (STORED_PX, STORED_PX), interpolation=cv2.INTER_AREA)
    return _with_field(torch.from_numpy(small).permute(2, 0, 1)[None])


def labelled_examples(stills: Iterable[MaskedStill], by_model: bool) -> Iterator[Example]:
    """A model's masks hold chances; in any other, all but 0 is an instrument."""
    for still in stills:
        image, mask = still.read()
        chance = mask if by_model else (mask > 0) * np.uint8(255)
        yield still.operation, image, chance.astype(np.uint8)


def rendered_cutouts(run: Run, count: int, seed: int) -> Samples:
    def render(_: Notes) -> Iterator[tuple[Tensor]]:
        batches = dice_in_batches(seed, count, 128 if run.device.type == "cuda" else 2, run.device)
        for dice in run.track(batches, "rendering instruments"):
            yield ((random_cutouts(dice, STORED_PX) * 255).round().byte(),)

    return run.samples("cutouts", (count, seed), render)


def _with_field(planes: Tensor) -> Tensor:
    images = planes[:, :3] / 255
    field = field_mask(F.adaptive_avg_pool2d(images, FIELD_PX))
    # Thick smoke looks like a covered lens, which has no field.
    field = torch.where(field.mean((2, 3), keepdim=True) < 0.1, 1, field_to_the_edge(field, to_grey(images)))
    return torch.cat([planes, (field * 255).byte()], dim=1)
