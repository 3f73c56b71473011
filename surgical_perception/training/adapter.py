"""What every way of training a Surgical-DINO adapter shares."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.image import shrink
from surgical_perception.camera.options import CameraOptions
from surgical_perception.errors import UserError
from surgical_perception.evaluation.depth import DepthScore, score_depth
from surgical_perception.evaluation.depth_metrics import MAX_DEPTH_MM
from surgical_perception.evaluation.reference_depth import frames_with_depth
from surgical_perception.networks.surgical_dino import SurgicalDino, SurgicalDinoConfig
from surgical_perception.runtime.backbone import hub_name, load_backbone
from surgical_perception.runtime.device import training_precision
from surgical_perception.runtime.weights import (
    DepthWeightsInfo,
    MeasuredError,
    load_depth_weights,
    save_depth_weights,
)
from surgical_perception.runtime.weights_file import copy_strictly
from surgical_perception.sources import Camera, Frame
from surgical_perception.sources.render.dice import Dice, step_seed
from surgical_perception.training.depth_data import ValidationFrames, frames_file
from surgical_perception.training.depth_losses import gradient_loss, pixel_loss
from surgical_perception.training.distributed import own_part
from surgical_perception.training.loop import Validation
from surgical_perception.training.run import Run


@dataclass(frozen=True, kw_only=True)
class AdapterRecipe:
    network: SurgicalDinoConfig  # With `start_from`, that file's counts instead.
    batch: int
    seed: int = 0
    start_from: Path | None = None
    validate: tuple[Path, ...] = ()

    def refuse_to_validate_on(self, trained: Iterable[Path]) -> None:
        if both := {path.resolve() for path in trained} & {path.resolve() for path in self.validate}:
            raise UserError(f"{both.pop()} is given for training and for validation; choose one")


@dataclass(frozen=True, kw_only=True)
class RecordingRecipe(AdapterRecipe):
    """For a lab's own recordings, with what it says about their camera."""

    calibration: Path | None = None
    rectification: str = "auto"
    packing: str = "auto"
    crop: str = ""
    swap_eyes: bool = False

    def camera_options(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(CameraOptions)}


def camera_numbers(camera: Camera) -> list[list[float]]:
    return [np.concatenate([x.K.ravel(), x.D, x.R.ravel(), x.P.ravel()]).tolist() for x in camera.eyes]


def note_cameras(noted: list[list[float]], cameras: list[list[float]]) -> None:
    """So that a run is not resumed with another calibration under the same name."""
    for numbers in cameras:
        if numbers not in noted[-2:]:
            noted.append(numbers)


class AdapterTask:
    """A subclass prepares its samples, calls `set_up`, and gives `loss`."""

    samples: int  # In one epoch.
    validations = 0

    def __init__(self, recipe: AdapterRecipe, backbone: str | None, run: Run) -> None:
        self.recipe, self.backbone, self.run, self.device = recipe, backbone, run, run.device
        self.start = load_depth_weights(recipe.start_from) if recipe.start_from else None
        # It is trained at one size, and a metric scale would not hold at another.
        self.config = replace(self.start[0].network if self.start else recipe.network, gpu_input_px=None)
        if run.resumed_names:  # The shipped weights, which it started from, may have gained edges since.
            self.config = replace(self.config, edges=any(x.startswith("edges.") for x in run.resumed_names))
        self.cameras: list[list[float]] = []
        self.max_scored_mm = MAX_DEPTH_MM
        # Before the slow preparing of samples, so that a wrong backbone is named at once.
        self._encoder = load_backbone(
            backbone or hub_name(self.config.size), self.config.size, self.config.input_px
        )
        self.validation: dict[str, Iterable[Frame]] = {}
        for index, path in enumerate(recipe.validate):
            file = frames_file(run, f"validation_{index}", path, frames_with_depth(path))
            self.validation[path.name] = ValidationFrames(run.all_of(file))

    def set_up(
        self, training_data: str, sequences: list[str], validation: dict[str, Iterable[Frame]]
    ) -> None:
        """`validation` is used beside the recipe's."""
        torch.manual_seed(self.recipe.seed)
        self.network = SurgicalDino(self.config, self._encoder)
        if self.start:
            earlier, tensors = self.start
            targets = self.network.adapter()
            if earlier.network.edges != self.config.edges:
                targets, tensors = (_without_edges(x) for x in (targets, tensors))
            copy_strictly(targets, tensors, str(self.recipe.start_from))
            training_data, sequences = (
                f"{training_data}; before that, {earlier.training_data}",
                [*sequences, *earlier.sequences],
            )
        if self.network.edges:  # With no masks to learn from, its head would only drift.
            self.network.edges.instruments.requires_grad_(False)
        self.network.to(self.device)
        self.info = DepthWeightsInfo(
            hub_name(self.config.size), self.config, training_data, tuple(sorted(set(sequences)))
        )
        self.validation = {**validation, **self.validation}

    def state(self) -> Mapping[str, Tensor]:
        return self.network.adapter()

    def loss(self, step: int) -> Tensor:
        raise NotImplementedError

    def dice_for(self, step: int) -> Dice:
        return Dice(step_seed(self.recipe.seed, step), self.recipe.batch, self.device)

    def predict(self, images: Tensor, size: tuple[int, ...]) -> Tensor:
        with training_precision(self.device):
            depth = self.network(images)
        return F.interpolate(depth, size, mode="bilinear")

    def supervised_loss(self, images: Tensor, truth: Tensor) -> Tensor:
        truth = own_part(truth)
        depth = self.predict(own_part(images), truth.shape[2:])
        return pixel_loss(depth, truth) + gradient_loss(depth, truth)

    def validate(self) -> Validation:
        scores = {
            name: score_depth(self._estimate, frames, self.max_scored_mm)
            for name, frames in self.validation.items()
        }
        self.validations += 1
        name, first = next(iter(scores.items()))
        self.info = replace(
            self.info, error=MeasuredError(name, first.frames, first.model.abs_rel, first.unscaled.abs_rel)
        )
        return Validation(self.errors(scores), np.vstack([score.picture for score in scores.values()]))

    def errors(self, scores: dict[str, DepthScore]) -> dict[str, float]:
        return {name: score.model.abs_rel for name, score in scores.items()}

    def save(self, path: Path) -> None:
        save_depth_weights(path, self.info, self.network.adapter())

    @torch.no_grad()
    def _estimate(self, image: np.ndarray) -> np.ndarray:
        small = shrink(torch.from_numpy(image).to(self.device), self.network.input_px, self.network.input_px)
        return self.predict(small, image.shape[:2])[0, 0].cpu().numpy()


def _without_edges(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: value for name, value in tensors.items() if not name.startswith("edges.")}
