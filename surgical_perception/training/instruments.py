"""Trains the instrument head, alone or together with the depth adapter's LoRA."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.errors import UserError
from surgical_perception.evaluation.instruments import InstrumentFinder, score_masks, without_instruments
from surgical_perception.networks.instrument_head import InstrumentHead
from surgical_perception.networks.surgical_dino import SurgicalDino
from surgical_perception.runtime.backbone import hub_name, load_backbone
from surgical_perception.runtime.device import training_precision
from surgical_perception.runtime.instrument_weights import (
    InstrumentWeightsInfo,
    adapter_beside,
    adapter_digest,
    load_instrument_networks,
    save_instrument_head,
)
from surgical_perception.runtime.weights import load_depth_network
from surgical_perception.sources.masked_stills import MaskedStill, find_masked_stills, of_operations
from surgical_perception.sources.render.dice import Dice, step_seed
from surgical_perception.sources.render.textures import synthetic_tiles
from surgical_perception.training.depth_data import Samples, rendered_samples, thinned
from surgical_perception.training.depth_keeping import DepthKeeper
from surgical_perception.training.distributed import own_part
from surgical_perception.training.instrument_augment import compose
from surgical_perception.training.instrument_data import StillPool, labelled_examples, rendered_cutouts
from surgical_perception.training.loop import Track, Validation
from surgical_perception.training.stills import read_stills

_MODEL_LABELLED_SHARE, _TISSUE_SHARE, _SCENE_SHARE = 0.47, 0.13, 0.25
_STORED_PX = 352  # At least. Crops of a still that is kept larger than the network's input stay sharp.


@dataclass(frozen=True)
class InstrumentRecipe:
    stills: Path
    masks: Path
    batch: int
    seed: int = 0
    hold_out: tuple[str, ...] = ()
    model_labelled: tuple[Path, ...] = ()  # Folders of stills.
    model_masks: tuple[Path, ...] = ()
    tissue: tuple[Path, ...] = ()
    cutouts: int = 300
    encode_once: int = 0
    start_from: Path | None = None
    depth_weights: Path | None = None
    train_adapter: bool = False
    depth_loss_weight: float = 1.0
    scenes: int = 0
    size: Literal["small", "base", "large", "giant"] | None = None  # Either of these starts a new adapter.
    input_px: int | None = None

    def __post_init__(self) -> None:
        if self.encode_once and self.train_adapter:
            raise UserError("--encode-once needs an adapter that does not change; leave out --train-adapter")
        if len(self.model_labelled) != len(self.model_masks):
            raise UserError("each --model-labelled needs its --model-masks; make them with `train label`")
        if (self.size or self.input_px) and (self.start_from or not self.train_adapter):
            raise UserError(
                "--size and --input-px start a new adapter; give --train-adapter, and no --start-from"
            )


class InstrumentTask:
    def __init__(
        self, recipe: InstrumentRecipe, backbone: str | None, device: torch.device, track: Track
    ) -> None:
        self.recipe, self.device = recipe, device
        self.cameras: list[list[float]] = []
        trained, scored, taught, scored_by_model = _split(recipe)
        self._network, self._head, earlier = self._start(backbone)
        self._validation = {
            name: [(image, chance > 127) for _, image, chance in labelled_examples(thinned(stills), by_model)]
            for name, stills, by_model in (
                ("held_out", scored, False),
                ("held_out_model_labelled", scored_by_model, True),
                ("trained_on", [] if recipe.hold_out else trained[:16], False),
            )
            if stills
        }

        side_px = max(_STORED_PX, self._network.config.input_px)
        tissue = (
            (str(path), *example)
            for path in recipe.tissue
            for example in without_instruments(read_stills([path]))
        )
        self._pools: list[tuple[StillPool, int]] = []
        for given, examples, share in (
            (taught, labelled_examples(track(taught, "model-labelled stills"), True), _MODEL_LABELLED_SHARE),
            (recipe.tissue, tissue, _TISSUE_SHARE),
        ):
            if given and (count := round(share * recipe.batch)):
                self._pools.append((StillPool.of(examples, side_px, device), count))
        pool = StillPool.of(labelled_examples(track(trained, "stills"), False), side_px, device)
        self._pools.append((pool, recipe.batch - sum(count for _, count in self._pools)))
        cutouts = rendered_cutouts(recipe.cutouts, side_px, recipe.seed, device)
        self._cutouts = torch.cat(list(track(cutouts, "rendering instruments")))
        self._keeper = self._depth_keeper(backbone, track) if recipe.train_adapter else None
        steps = range(math.ceil(recipe.encode_once / recipe.batch))
        self._encoded = [x for step in track(steps, "encoding") for x in self._encode(step)] if steps else []

        self._training_data = (
            f"{len(trained)} stills of {recipe.stills.name} with instrument masks, {len(taught)} "
            f"model-labelled stills and {recipe.cutouts} rendered instruments"
        )
        operations = {still.operation for still in trained + taught}
        if earlier:
            self._training_data += f"; before that, {earlier.training_data}"
            operations |= set(earlier.operations)
        self._operations = tuple(sorted(operations))

    def state(self) -> Mapping[str, Tensor]:
        head = {f"instruments.{name}": value for name, value in self._head.named_parameters()}
        return {**head, **self._network.adapter()}

    def loss(self, step: int) -> Tensor:
        seed, batch = step_seed(self.recipe.seed, step) * 5 + 4, self.recipe.batch
        if self._encoded:
            chosen = own_part(Dice(seed, batch).index(self.recipe.encode_once)).tolist()
            images, truth, *taps = (
                torch.stack(parts).float() for parts in zip(*(self._encoded[i] for i in chosen), strict=True)
            )
            with training_precision(self.device):
                return mask_loss(self._head(taps, images), truth)

        images, truth = map(own_part, self._compose(step))
        count = len(images)
        if self._keeper:
            dice = Dice(seed, max(1, round(_SCENE_SHARE * batch)), self.device)
            images = self._keeper.with_scenes(dice, images)
        with training_precision(self.device):
            taps = self._network.encode(images)
            logits = self._head([tokens[:count] for tokens in taps], images[:count])
            depth = self._network.depth_from(taps) if self._keeper else None
        loss = mask_loss(logits, truth)
        if self._keeper and depth is not None:
            loss = loss + self.recipe.depth_loss_weight * self._keeper.loss(images, depth)
        return loss

    def validate(self) -> Validation:
        estimate = InstrumentFinder(self._network, self._head, self.device)
        scores = {name: score_masks(estimate, examples) for name, examples in self._validation.items()}
        errors = {f"{name}_1_minus_dice": 1 - score.dice for name, score in scores.items()}
        return Validation(errors, np.vstack([score.picture for score in scores.values()]))

    def save(self, path: Path) -> None:
        network = self._network
        if self._keeper:
            self._keeper.save(adapter_beside(path), network, self._training_data)
        info = InstrumentWeightsInfo(
            network.config.size, adapter_digest(network), self._training_data, self._operations
        )
        save_instrument_head(path, info, self._head)

    def _start(
        self, backbone: str | None
    ) -> tuple[SurgicalDino, InstrumentHead, InstrumentWeightsInfo | None]:
        recipe, earlier = self.recipe, None
        torch.manual_seed(recipe.seed)
        if recipe.start_from:
            network, head, earlier = load_instrument_networks(
                recipe.start_from, recipe.depth_weights, backbone
            )
        else:
            network, _ = load_depth_network(recipe.depth_weights, backbone)
            if recipe.size or recipe.input_px:
                config = network.config
                config = replace(
                    config, size=recipe.size or config.size, input_px=recipe.input_px or config.input_px
                )
                name = backbone if backbone and config.size == network.config.size else hub_name(config.size)
                network = SurgicalDino(config, load_backbone(name, config.size, config.input_px))
            head = InstrumentHead(network.config.size)
        if not recipe.train_adapter:
            network.requires_grad_(False)
        return network.to(self.device), head.to(self.device), earlier

    def _compose(self, step: int) -> tuple[Tensor, Tensor]:
        seed = step_seed(self.recipe.seed, step) * 5
        drawn = [pool.draw(Dice(seed + i, count, self.device)) for i, (pool, count) in enumerate(self._pools)]
        dice = Dice(seed + 3, self.recipe.batch, self.device)
        return compose(dice, torch.cat(drawn), self._cutouts, self._network.config.input_px)

    def _encode(self, step: int) -> Iterator[tuple[Tensor, ...]]:
        """For each image of a batch: itself, its truth and its taps."""
        images, truth = self._compose(step)
        with training_precision(self.device):
            taps = self._network.encode(images)
        return zip(*(x.half() for x in (images, truth, *taps)), strict=True)

    def _depth_keeper(self, backbone: str | None, track: Track) -> DepthKeeper:
        recipe, scenes = self.recipe, None
        if recipe.scenes:
            tiles = synthetic_tiles(recipe.seed, 70, self.device)
            scenes = Samples.joined(track(rendered_samples(tiles, recipe.scenes, recipe.seed), "rendering"))
        return DepthKeeper(recipe.depth_weights, backbone, scenes, self.device)


def _split(recipe: InstrumentRecipe) -> tuple[list[MaskedStill], ...]:
    """The stills with given masks to train on and to score on, then the model-labelled ones likewise."""
    given = find_masked_stills(recipe.stills, recipe.masks)
    known = {still.path.resolve() for still in given}
    by_model = [
        still
        for folders in zip(recipe.model_labelled, recipe.model_masks, strict=True)
        for still in find_masked_stills(*folders)
        if still.path.resolve() not in known
    ]
    held_out = set(of_operations(given + by_model, recipe.hold_out))
    if held_out.issuperset(given):
        raise UserError(f"every operation in {recipe.stills} is held out; leave some to train on")
    return tuple(
        [still for still in stills if (still in held_out) == is_scored]
        for stills in (given, by_model)
        for is_scored in (False, True)
    )


def mask_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy and each image's soft Dice. A pixel counts for less the nearer its label is to a half."""
    sureness = (2 * truth - 1).square()
    truth = (truth > 0.5).float()
    entropy = F.binary_cross_entropy_with_logits(logits, truth, sureness)
    marked = logits.sigmoid()
    both, either = ((x * sureness).mean((1, 2, 3)) for x in (marked * truth, marked + truth))
    # The constant keeps an image with no instrument from outweighing the others.
    return 2 * entropy + 1 - ((2 * both + 0.01) / (either + 0.01)).mean()
