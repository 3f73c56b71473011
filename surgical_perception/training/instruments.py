"""Trains an instrument head on the taps of a depth adapter, which stays as it is."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.evaluation.instruments import InstrumentFinder, score_masks, without_instruments
from surgical_perception.networks.instrument_head import InstrumentHead
from surgical_perception.runtime.device import training_precision
from surgical_perception.runtime.instrument_weights import (
    InstrumentWeightsInfo,
    adapter_digest,
    load_instrument_networks,
    save_instrument_head,
)
from surgical_perception.runtime.weights import load_depth_network
from surgical_perception.sources.masked_stills import MaskedStill
from surgical_perception.sources.render.dice import Dice, step_seed
from surgical_perception.training.depth_data import thinned
from surgical_perception.training.distributed import own_part
from surgical_perception.training.instrument_augment import compose
from surgical_perception.training.instrument_data import (
    Example,
    MaskedStillsRecipe,
    StillPool,
    labelled_examples,
    rendered_cutouts,
    share_out,
    still_planes,
)
from surgical_perception.training.loop import Validation
from surgical_perception.training.run import Run
from surgical_perception.training.samples import Notes
from surgical_perception.training.stills import read_stills

_MODEL_LABELLED_SHARE, _TISSUE_SHARE = 0.47, 0.18


@dataclass(frozen=True, kw_only=True)
class InstrumentRecipe(MaskedStillsRecipe):
    batch: int
    seed: int = 0
    tissue: tuple[Path, ...] = ()
    encode_once: int = 0
    start_from: Path | None = None
    depth_weights: Path | None = None


class MaskedStills:
    """A recipe's stills, split into those to train on and those to score on."""

    def __init__(self, recipe: MaskedStillsRecipe) -> None:
        self._recipe = recipe
        self.trained, scored, self.taught, scored_by_model = recipe.split()
        self._scored: dict[str, tuple[list[MaskedStill], bool]] = {
            "held_out": (scored, False),
            "held_out_model_labelled": (scored_by_model, True),
            "trained_on": ([] if recipe.hold_out else self.trained[:16], False),
        }
        self.held_out_folders = sorted({still.path.parent for still in scored + scored_by_model})
        self.trained_from = recipe.stills, recipe.masks, recipe.hold_out
        self.taught_from = *self.trained_from, recipe.model_labelled, recipe.model_masks

    def validate(self, estimate: InstrumentFinder) -> Validation:
        scores = {
            name: score_masks(
                estimate, ((x, chance > 127) for _, x, chance in labelled_examples(thinned(stills), by_model))
            )
            for name, (stills, by_model) in self._scored.items()
            if stills
        }
        errors = {f"{name}_1_minus_dice": 1 - score.dice for name, score in scores.items()}
        return Validation(errors, np.vstack([score.picture for score in scores.values()]))

    @property
    def in_words(self) -> str:
        return (
            f"{len(self.trained)} stills of {self._recipe.stills.name} with instrument masks, "
            f"{len(self.taught)} model-labelled stills and {self._recipe.cutouts} rendered instruments"
        )

    def operations_after(self, earlier: InstrumentWeightsInfo | None) -> tuple[str, ...]:
        ours = {still.operation for still in self.trained + self.taught}
        return tuple(sorted(ours.union(earlier.operations if earlier else ())))


class InstrumentTask:
    def __init__(self, recipe: InstrumentRecipe, backbone: str | None, run: Run) -> None:
        self.recipe, self.device = recipe, run.device
        self.cameras: list[list[float]] = []
        self._stills = stills = MaskedStills(recipe)
        torch.manual_seed(recipe.seed)
        earlier = None
        if recipe.start_from:
            network, head, earlier = load_instrument_networks(
                recipe.start_from, recipe.depth_weights, backbone
            )
        else:
            network, _ = load_depth_network(recipe.depth_weights, backbone)
            head = InstrumentHead(network.config.size)
        training_data = stills.in_words + (f"; before that, {earlier.training_data}" if earlier else "")
        self._info = InstrumentWeightsInfo(
            network.config.size, adapter_digest(network), training_data, stills.operations_after(earlier)
        )
        network.encoder.merge_lora()
        self._network, self._head = network.requires_grad_(False).to(run.device), head.to(run.device)

        def pool(name: str, made_from: object, examples: Iterator[Example]) -> StillPool:
            return StillPool(run, name, made_from, ((x, [still_planes(*pair)]) for x, *pair in examples))

        tissue = ((str(x), *pair) for x in recipe.tissue for pair in without_instruments(read_stills([x])))
        pools = [
            (pool("stills", stills.trained_from, labelled_examples(stills.trained, False)), 1.0),
            (
                pool("model_labelled", stills.taught_from, labelled_examples(stills.taught, True)),
                _MODEL_LABELLED_SHARE,
            ),
            (pool("tissue", recipe.tissue, tissue), _TISSUE_SHARE),
        ]
        self._pools = share_out(recipe.batch, pools)
        self._cutouts = rendered_cutouts(run, recipe.cutouts, recipe.seed)

        def encode(_: Notes) -> Iterator[list[Tensor]]:
            for step in run.track(range(math.ceil(recipe.encode_once / recipe.batch)), "encoding"):
                images, truth = self._compose(step)
                yield [x.half() for x in (images, truth, *self._encode(images))]

        made_from = [*vars(recipe).values(), self._info.adapter_digest]
        self._encoded = run.samples("encoded", made_from, encode) if recipe.encode_once else None

    def state(self) -> Mapping[str, Tensor]:
        return {f"instruments.{name}": value for name, value in self._head.named_parameters()}

    def loss(self, step: int) -> Tensor:
        if self._encoded:
            dice = Dice(step_seed(self.recipe.seed, step), self.recipe.batch)
            chosen = own_part(dice.index(self.recipe.encode_once)).tolist()
            images, truth, *taps = (x.float() for x in self._encoded.read(chosen))
        else:
            images, truth = map(own_part, self._compose(step))
            taps = self._encode(images)
        with training_precision(self.device):
            return mask_loss(self._head(taps, images), truth)

    def validate(self) -> Validation:
        return self._stills.validate(InstrumentFinder(self._network, self._head, self.device))

    def save(self, path: Path) -> None:
        save_instrument_head(path, self._info, self._head)

    def _compose(self, step: int) -> tuple[Tensor, Tensor]:
        seed = step_seed(self.recipe.seed, step)
        return compose(seed, self._pools, self._cutouts, self._network.input_px, upright=False)[:2]

    def _encode(self, images: Tensor) -> list[Tensor]:
        with training_precision(self.device):
            return self._network.encode(images)


def mask_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy and each image's soft Dice. A pixel counts for less the nearer its label is to a half."""
    sureness = (2 * truth - 1).square()
    truth = (truth > 0.5).float()
    entropy = F.binary_cross_entropy_with_logits(logits, truth, sureness)
    marked = logits.sigmoid()
    both, either = ((x * sureness).mean((1, 2, 3)) for x in (marked * truth, marked + truth))
    # The constant keeps an image with no instrument from outweighing the others.
    return 2 * entropy + 1 - ((2 * both + 0.01) / (either + 0.01)).mean()
