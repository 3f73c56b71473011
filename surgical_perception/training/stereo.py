"""Trains the row matcher, on layered stills and rendered pairs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.errors import UserError
from surgical_perception.networks.row_matcher import GUESS_STRIDE, RANGE_PX, START_MULTIPLE_PX, RowMatcher
from surgical_perception.runtime.device import training_precision
from surgical_perception.runtime.stereo_weights import load_stereo_network, save_stereo_network
from surgical_perception.sources.render.dice import Dice, step_seed
from surgical_perception.sources.render.textures import training_tiles
from surgical_perception.training.distributed import own_part
from surgical_perception.training.loop import Track, Validation
from surgical_perception.training.pair_augment import spoil
from surgical_perception.training.pairs import Pairs, rendered_pairs, still_bank
from surgical_perception.training.stereo_losses import row_match_loss
from surgical_perception.training.stereo_pairs import layered_pairs
from surgical_perception.training.stills import read_stills

_RENDERED_SHARE = 0.4
_HARSHNESS = 0.6  # Two eyes differ less than two moments do.


@dataclass(frozen=True)
class StereoRecipe:
    scenes: int
    batch: int
    seed: int
    stills: tuple[Path, ...]
    validate: tuple[Path, ...] = ()  # Left out of the stills.
    start_from: Path | None = None
    size: tuple[int, int] = (320, 512)


class _Batch(NamedTuple):
    left: Tensor
    right: Tensor
    start_px: Tensor
    guess: Tensor
    truth: Tensor
    vertical: Tensor
    visible: Tensor
    known: Tensor


class RowMatcherTask:
    def __init__(self, recipe: StereoRecipe, device: torch.device, compile: bool, track: Track) -> None:
        self.recipe, self._device = recipe, device
        self.cameras: list[list[float]] = []
        torch.manual_seed(recipe.seed)
        self._training_data = f"{recipe.scenes} rendered pairs; {', '.join(p.name for p in recipe.stills)}"
        if recipe.validate:
            self._training_data += f" without {', '.join(p.name for p in recipe.validate)}"
        network = load_stereo_network(recipe.start_from) if recipe.start_from else RowMatcher()
        self._network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._forward: Callable[[_Batch], Tensor] = self._loss_of
        if compile and device.type == "cuda":
            self._forward = torch.compile(self._loss_of, mode="reduce-overhead", dynamic=False)

        stills = list(track(read_stills(recipe.stills, recipe.validate), "reading stills"))
        if not stills:
            raise UserError("no images are left to train on; give --stills beyond the --validate folders")
        self._bank = still_bank(stills, device)
        tiles = training_tiles(stills, recipe.seed, device)
        scenes = rendered_pairs(tiles, recipe.scenes, recipe.seed, recipe.size, rows_line_up=True)
        self._rendered = Pairs.joined(track(scenes, "rendering"))
        unseen = still_bank(read_stills(recipe.validate), device) if recipe.validate else self._bank
        dice = Dice(2**40, 2 * recipe.batch, device)
        self._validation = _spoiled(dice, layered_pairs(dice, unseen, recipe.size))
        # A GPU makes the pairs of several steps in little more than the time of one's.
        self._steps_per_chunk = 6 if device.type == "cuda" else 1
        self._chunk: tuple[int, _Batch] | None = None

    def state(self) -> Mapping[str, Tensor]:
        return self._network.state_dict(keep_vars=True)

    def loss(self, step: int) -> Tensor:
        # Upside down, a left eye is still a left eye, so each chunk serves twice.
        index, place = divmod(step, 2 * self._steps_per_chunk)
        if self._chunk is None or self._chunk[0] != index:
            self._chunk = index, self._make_chunk(index)
        is_flipped, place = divmod(place, self._steps_per_chunk)
        batch = _Batch(*(own_part(x[place :: self._steps_per_chunk]).contiguous() for x in self._chunk[1]))
        if is_flipped:
            batch = _Batch(*(x.flip(2) if x.dim() == 4 else x for x in batch))
            batch = batch._replace(vertical=-batch.vertical)
        with training_precision(self._device):
            return self._forward(batch)

    @torch.no_grad()
    def validate(self) -> Validation:
        batch = self._validation
        match = self._network.eval()(torch.cat([batch.left, batch.right]), batch.start_px, batch.guess)
        self._network.train()
        disparity = match.fine.best()
        error = (disparity - batch.truth).abs()
        errors = {
            f"over_{px}px": (error[batch.visible > 0] > px).float().mean().item() for px in (0.25, 1, 3)
        }
        shown = [batch.left, batch.truth / RANGE_PX, disparity / RANGE_PX, match.within_3px.sigmoid()]
        grey = (torch.cat(shown, dim=3)[:6].flatten(0, 2).clamp(0, 1) * 255).byte().cpu().numpy()
        return Validation(errors, np.dstack([grey] * 3))

    def save(self, path: Path) -> None:
        save_stereo_network(path, self._training_data, self._network)

    def _loss_of(self, batch: _Batch) -> Tensor:
        match = self._network(torch.cat([batch.left, batch.right]), batch.start_px, batch.guess)
        sharpness = self._network.log_sharpness[2].exp()
        return row_match_loss(match, sharpness, batch.truth, batch.vertical, batch.visible, batch.known)

    def _make_chunk(self, index: int) -> _Batch:
        seed, count = step_seed(self.recipe.seed, index) * 3, self.recipe.batch * self._steps_per_chunk
        rendered_count = round(_RENDERED_SHARE * count)
        chosen = Dice(seed, rendered_count, self._device).index(len(self._rendered.a))
        rendered = Pairs(*(x[chosen].float() for x in self._rendered))
        layered = layered_pairs(
            Dice(seed + 1, count - rendered_count, self._device), self._bank, self.recipe.size
        )
        return _spoiled(Dice(seed + 2, count, self._device), Pairs.joined([rendered, layered]))


def _spoiled(dice: Dice, pairs: Pairs) -> _Batch:
    """With a window that starts somewhat beyond the far end of the scene, and a poor guess or none."""
    pairs, known = spoil(dice, pairs, _HARSHNESS)
    disparity = -pairs.flow[:, :1]
    rough = disparity[..., GUESS_STRIDE // 2 :: GUESS_STRIDE, GUESS_STRIDE // 2 :: GUESS_STRIDE]
    far, near = rough.amin((1, 2, 3)), rough.amax((1, 2, 3))
    room = dice.uniform(0, 1) * (RANGE_PX - (near - far)).clamp(min=0)
    gap = torch.where(dice.chance(0.7), torch.minimum(dice.uniform(4, 70), room + 4), room)
    start_px = ((far - gap) / START_MULTIPLE_PX).floor().long() * START_MULTIPLE_PX
    start = start_px.view(-1, 1, 1, 1)
    return _Batch(
        pairs.a,
        pairs.b,
        start_px,
        _poor_guess(dice, rough - start),
        disparity - start,
        pairs.flow[:, 1:],
        pairs.visible,
        known,
    )


def _poor_guess(dice: Dice, rough: Tensor) -> Tensor:
    """As a frame ago: things have moved, an instrument may be new, or the whole scene."""
    cells = rough.shape[1:]
    shifted = torch.where(dice.chance(0.5, 1, 1, 1), rough, rough.roll((1, 1), (2, 3)))
    typical = rough.flatten(1).median(1).values.view(-1, 1, 1, 1)
    guess = torch.where(dice.chance(0.35, 1, 1, 1), torch.minimum(shifted, typical + 10), shifted)
    guess = torch.where(dice.chance(0.15, 1, 1, 1), rough.roll(1, 0), guess)
    guess = guess + dice.normal(3, 1, 1, 1) + dice.normal(2, *cells)
    holes = F.interpolate(dice.uniform(0, 1, 1, 3, 4), cells[1:]) * dice.uniform(0.3, 1, *cells) < 0.1
    return torch.where(holes | dice.chance(0.45, 1, 1, 1), torch.nan, guess)
