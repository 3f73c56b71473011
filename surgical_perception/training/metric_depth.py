"""Depth in metres: from SCARED's truth as in the paper, or from a lab's own stereo recording."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.disparity import NOMINAL_DEPTH_M
from surgical_perception.errors import UserError
from surgical_perception.evaluation.data_sets import scared_frames, scared_split, sequence_name
from surgical_perception.evaluation.depth import DepthScore
from surgical_perception.runtime.weights import MetricCamera, load_depth_weights
from surgical_perception.sources import Frame, Source, open_source
from surgical_perception.sources.render import lens
from surgical_perception.training.adapter import (
    AdapterRecipe,
    AdapterTask,
    RecordingRecipe,
    camera_numbers,
    note_cameras,
)
from surgical_perception.training.depth_data import (
    MAX_VALIDATION_FRAMES,
    ValidationFrames,
    draw_with_depth,
    frames_file,
    photo_sample,
    scared_validation,
)
from surgical_perception.training.run import Run
from surgical_perception.training.samples import Notes, Samples
from surgical_perception.training.stereo_labels import stereo_labelled


@dataclass(frozen=True, kw_only=True)
class ScaredRecipe(AdapterRecipe):
    scared: Path
    splits: Path | None = None


class ScaredTask(AdapterTask):
    """Plain frames, with no augmentation. SCARED has several cameras, so the result is metric for none."""

    def __init__(self, recipe: ScaredRecipe, backbone: str | None, run: Run) -> None:
        super().__init__(recipe, backbone, run)
        split = scared_split(recipe.scared, recipe.splits, "train")
        validation = scared_validation(run, recipe.scared, recipe.splits)
        files = [
            frames_file(run, f"SCARED_{index}", (folder, listed), scared_frames(folder, listed))
            for index, (folder, listed) in enumerate(split.items())
        ]
        self._pool = run.all_of(*files)
        self.samples = len(self._pool)
        self.set_up(f"{self.samples} frames of SCARED", [*map(sequence_name, split)], validation)

    def loss(self, step: int) -> Tensor:
        images, truth = draw_with_depth(self._pool, self.dice_for(step))
        images = F.interpolate(images, self.config.input_px, mode="bilinear")
        return self.supervised_loss(images, torch.where(truth < self.config.max_depth_m, truth, torch.nan))


@dataclass(frozen=True, kw_only=True)
class StereoRecipe(RecordingRecipe):
    stereo: tuple[Path, ...]
    hold_out: float = 1 / 3

    def __post_init__(self) -> None:
        if not 0 < self.hold_out < 1:
            raise UserError(f"hold_out must be between 0 and 1, not {self.hold_out}")
        self.refuse_to_validate_on(self.stereo)


class StereoTask(AdapterTask):
    """Stereo depth labels the rectified left eye. The last part of each recording is only scored on."""

    def __init__(self, recipe: StereoRecipe, backbone: str | None, run: Run) -> None:
        super().__init__(recipe, backbone, run)
        self._camera: MetricCamera | None = None
        learned, held_out = [], []
        for index, path in enumerate(recipe.stereo):
            source = open_source(path, stereo=True, **recipe.camera_options())
            self._left = source.require_rig().left
            self._require_same_camera(source.first, path)
            made_from = path, recipe.camera_options(), camera_numbers(source.camera)
            file = run.file(f"stereo_{index}", made_from, partial(self._labelled, source, path))
            rows = range(file.contents.count)
            first_held = len(rows) - max(1, round(recipe.hold_out * len(rows)))
            if first_held < 1:
                raise UserError(f"{path} has {len(rows)} frames with stereo depth; record a longer stretch")
            note_cameras(self.cameras, file.contents.notes["cameras"])
            learned.append((file, rows[:first_held]))
            held_out.append((file, rows[first_held:]))
        self._pool = Samples(learned, run.device)
        self.samples = len(self._pool)

        some = self._pool.evenly(MAX_VALIDATION_FRAMES)
        depths = torch.cat([depth.flatten()[::7].float() for _, depth in some]).cpu().numpy()
        typical_m, far_m = np.nanpercentile(depths, (50, 99.9))
        # The first keeps a relative adapter's typical output at the typical depth.
        max_depth_m = float(max(typical_m * self.config.max_depth_m / NOMINAL_DEPTH_M, 1.5 * far_m))
        if self.start and self.start[0].metric_camera:
            max_depth_m = max(self.config.max_depth_m, 1.5 * float(far_m))
        self.config, self.max_scored_mm = replace(self.config, max_depth_m=max_depth_m), float("inf")
        names = ", ".join(path.name for path in recipe.stereo)
        self.set_up(
            f"{self.samples} frames of {names}, model-labelled by stereo",
            [*map(sequence_name, recipe.stereo)],
            {"held-out stereo depth": ValidationFrames(Samples(held_out, run.device))},
        )
        self.info = replace(self.info, metric_camera=self._camera)
        self._require_same_scale(run.folder / "last.safetensors")

    def _require_same_scale(self, earlier: Path) -> None:
        """A run's folder may hold weights that were taught other metres, which resuming would hand back."""
        if not earlier.exists():
            return
        info = load_depth_weights(earlier)[0]
        same_bins = math.isclose(info.network.max_depth_m, self.config.max_depth_m, rel_tol=0.03)
        if not (same_bins and info.metric_camera and info.metric_camera.matches(self._left)):
            raise UserError(
                f"{earlier} was taught with another calibration or recording; train into another folder"
            )

    def loss(self, step: int) -> Tensor:
        dice = self.dice_for(step)
        images, truth = draw_with_depth(self._pool, dice)
        # No crops: the scale is only learnable through one fixed lens.
        mirrored = dice.chance(0.5, 1, 1, 1)
        images, truth = (torch.where(mirrored, x.flip(3), x) for x in (images, truth))
        images = lens.vary_colour(dice, F.interpolate(images, self.config.input_px, mode="bilinear"), 0.4)
        return self.supervised_loss(lens.add_noise(dice, images, dice.log_uniform(0.2, 3)), truth)

    def errors(self, scores: dict[str, DepthScore]) -> dict[str, float]:
        first = next(iter(scores.values()))
        return {**super().errors(scores), "unscaled": first.unscaled.abs_rel}

    def _labelled(self, source: Source, path: Path, notes: Notes) -> Iterator[tuple[Tensor, Tensor]]:
        backbone = self.backbone if self.config.size == "small" else None
        labelled = stereo_labelled(source, path, backbone, self.device)
        for frame, image, depth in self.run.track(labelled, f"labelling {path.name}"):
            self._require_same_camera(frame, path)
            note_cameras(notes.setdefault("cameras", []), camera_numbers(frame.camera))
            yield photo_sample(image, depth)

    def _require_same_camera(self, frame: Frame, path: Path) -> None:
        assert frame.rig
        self._camera = self._camera or MetricCamera.of(frame.rig.left)
        if not self._camera.matches(frame.rig.left):
            raise UserError(f"the camera changes at frame {frame.name} of {path}; train one model for each")
