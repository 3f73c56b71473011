"""What every way of training a Surgical-DINO adapter shares."""

from collections.abc import Mapping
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
from surgical_perception.training.depth_losses import gradient_loss, pixel_loss
from surgical_perception.training.distributed import own_part
from surgical_perception.training.loop import Validation


@dataclass(frozen=True)
class DepthRecipe:
    network: SurgicalDinoConfig  # With `start_from`, that file's counts instead.
    batch: int
    seed: int = 0
    start_from: Path | None = None
    validate: tuple[Path, ...] = ()
    # From rendered scenes:
    scenes: int = 1
    stills: tuple[Path, ...] = ()  # Textures for the scenes, and what the teachers label.
    labelled: tuple[Path, ...] = ()
    teachers: tuple[Path, ...] = ()
    # From a lab's stereo recordings or monocular videos:
    stereo: tuple[Path, ...] = ()
    videos: tuple[Path, ...] = ()
    calibration: Path | None = None
    rectification: str = "auto"
    packing: str = "auto"
    crop: str = ""
    swap_eyes: bool = False
    hold_out: float = 1 / 3
    frame_gap: int = 1
    # From SCARED:
    scared: Path | None = None
    splits: Path | None = None
    self_supervised: bool = False

    def camera_options(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(CameraOptions)}

    def __post_init__(self) -> None:
        if min(self.scenes, self.batch, self.frame_gap) < 1 or not 0 < self.hold_out < 1:
            raise UserError("scenes, batch and frame_gap must be 1 or more, and hold_out between 0 and 1")
        if self.teachers and not self.stills:
            raise UserError("a teacher needs images to label; give --stills")
        kinds = {
            "--stills or --labelled": self.stills + self.labelled,
            "--stereo": self.stereo,
            "--video": self.videos,
            "--scared": self.scared,
        }
        if len(given := [name for name, value in kinds.items() if value]) > 1:
            raise UserError(f"{' and '.join(given)} are different ways to train; give one")
        if self.self_supervised and not (self.videos or self.scared):
            raise UserError("self-supervision needs monocular video; give --video or --scared")
        trained = {path.resolve() for path in self.labelled + self.stereo}
        if both := trained & {path.resolve() for path in self.validate}:
            raise UserError(f"{both.pop()} is given for training and for validation; choose one")


class AdapterTask:
    """A subclass reads its data, calls `set_up`, and gives `loss`."""

    samples: int  # In one epoch.
    validations = 0

    def __init__(self, recipe: DepthRecipe, backbone: str | None, device: torch.device) -> None:
        self.recipe, self.device, self.backbone = recipe, device, backbone
        self.start = load_depth_weights(recipe.start_from) if recipe.start_from else None
        self.config = self.start[0].network if self.start else recipe.network
        self.validation = {path.name: list(frames_with_depth(path)) for path in recipe.validate}
        self.cameras: list[list[float]] = []
        self.max_scored_mm = MAX_DEPTH_MM
        # Before the slow reading of data, so that a wrong backbone is named at once.
        self._encoder = load_backbone(
            backbone or hub_name(self.config.size), self.config.size, self.config.input_px
        )

    def set_up(self, training_data: str, sequences: list[str], validation: dict[str, list[Frame]]) -> None:
        """`validation` is used beside the recipe's."""
        torch.manual_seed(self.recipe.seed)
        self.network = SurgicalDino(self.config, self._encoder)
        if self.start:
            earlier, tensors = self.start
            copy_strictly(self.network.adapter(), tensors, str(self.recipe.start_from))
            training_data, sequences = (
                f"{training_data}; before that, {earlier.training_data}",
                [*sequences, *earlier.sequences],
            )
        self.network.to(self.device)
        self.info = DepthWeightsInfo(
            hub_name(self.config.size), self.config, training_data, tuple(sorted(set(sequences)))
        )
        self.validation = {**validation, **self.validation}

    def state(self) -> Mapping[str, Tensor]:
        return self.network.adapter()

    def note_camera(self, camera: Camera) -> None:
        """So that a run is not resumed with another calibration under the same name."""
        for eye in camera.eyes:
            numbers = np.concatenate([eye.K.ravel(), eye.D, eye.R.ravel(), eye.P.ravel()]).tolist()
            if numbers not in self.cameras[-2:]:
                self.cameras.append(numbers)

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
        small = shrink(torch.from_numpy(image).to(self.device), self.config.input_px, self.config.input_px)
        return self.predict(small, image.shape[:2])[0, 0].cpu().numpy()
