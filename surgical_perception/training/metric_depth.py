"""Depth in metres: from SCARED's truth as in the paper, or from a lab's own stereo recording."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.disparity import NOMINAL_DEPTH_M
from surgical_perception.errors import UserError
from surgical_perception.evaluation.data_sets import scared_frames, scared_split, sequence_name
from surgical_perception.evaluation.depth import DepthScore
from surgical_perception.perception.stereo_depth import StereoDepth
from surgical_perception.runtime.weights import MetricCamera, load_depth_weights
from surgical_perception.sources import open_source
from surgical_perception.sources.render import lens
from surgical_perception.training.adapter import AdapterTask, DepthRecipe
from surgical_perception.training.depth_data import Samples, scared_validation, thinned
from surgical_perception.training.loop import Track

_MIN_CONFIDENCE, _MIN_COVERAGE = 0.8, 0.05


class ScaredTask(AdapterTask):
    """Plain frames, with no augmentation. SCARED has several cameras, so the result is metric for none."""

    def __init__(self, recipe: DepthRecipe, backbone: str | None, device: torch.device, track: Track) -> None:
        super().__init__(recipe, backbone, device)
        assert recipe.scared
        split = scared_split(recipe.scared, recipe.splits, "train")
        validation = scared_validation(recipe.scared, recipe.splits, track)
        sequences = [scared_frames(folder, split[folder]) for folder in split]
        frames = track((frame for frames in sequences for frame in frames), "reading SCARED")
        self._pool = Samples.joined(
            Samples.of_photo(f.image, f.depth_m, device) for f in frames if f.depth_m is not None
        )
        self.samples = len(self._pool.images)
        self.set_up(f"{self.samples} frames of SCARED", [*map(sequence_name, split)], validation)

    def loss(self, step: int) -> Tensor:
        images, truth = self._pool.draw(self.dice_for(step))
        images = F.interpolate(images, self.config.input_px, mode="bilinear")
        return self.supervised_loss(images, torch.where(truth < self.config.max_depth_m, truth, torch.nan))


class StereoTask(AdapterTask):
    """Stereo depth labels the rectified left eye. The last part of each recording is only scored on."""

    def __init__(self, recipe: DepthRecipe, backbone: str | None, device: torch.device, track: Track) -> None:
        super().__init__(recipe, backbone, device)
        self._camera: MetricCamera | None = None
        learned: list[Samples] = []
        held_out: list[Samples] = []
        for path in recipe.stereo:
            samples = list(track(self._labelled(path), f"labelling {path.name}"))
            first_held = len(samples) - max(1, round(recipe.hold_out * len(samples)))
            if first_held < 1:
                raise UserError(
                    f"{path} has {len(samples)} frames with stereo depth; record a longer stretch"
                )
            learned += samples[:first_held]
            held_out += thinned(samples[first_held:])
        self._pool = Samples.joined(learned)
        self.samples = len(learned)

        depths = (
            torch.cat([sample.depths.flatten()[::7] for sample in thinned(learned)]).float().cpu().numpy()
        )
        typical_m, far_m = np.nanpercentile(depths, (50, 99.9))
        # The first keeps a relative adapter's typical output at the typical depth.
        max_depth_m = float(max(typical_m * self.config.max_depth_m / NOMINAL_DEPTH_M, 1.5 * far_m))
        if self.start and self.start[0].metric_camera:
            max_depth_m = max(self.config.max_depth_m, 1.5 * float(far_m))
        self.config, self.max_scored_mm = replace(self.config, max_depth_m=max_depth_m), float("inf")
        names = ", ".join(path.name for path in recipe.stereo)
        validation = {"held-out stereo depth": [sample.as_frame() for sample in held_out]}
        self.set_up(
            f"{self.samples} frames of {names}, model-labelled by stereo",
            [*map(sequence_name, recipe.stereo)],
            validation,
        )
        self.info = replace(self.info, metric_camera=self._camera)

    def require_same_scale(self, earlier: Path) -> None:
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
        images, truth = self._pool.draw(dice)
        # No crops: the scale is only learnable through one fixed lens.
        mirrored = dice.chance(0.5, 1, 1, 1)
        images, truth = (torch.where(mirrored, x.flip(3), x) for x in (images, truth))
        images = lens.vary_colour(dice, F.interpolate(images, self.config.input_px, mode="bilinear"), 0.4)
        return self.supervised_loss(lens.add_noise(dice, images, dice.log_uniform(0.2, 3)), truth)

    def errors(self, scores: dict[str, DepthScore]) -> dict[str, float]:
        first = next(iter(scores.values()))
        return {**super().errors(scores), "unscaled": first.unscaled.abs_rel}

    def _labelled(self, path: Path) -> Iterator[Samples]:
        source = open_source(path, stereo=True, **self.recipe.camera_options())
        rig = source.require_rig()
        model = StereoDepth(
            rig, backbone=self.backbone if self.config.size == "small" else None, device=self.device
        )
        refused: list[str] = []
        count = 0
        for frame in source:
            assert frame.rig and frame.right is not None  # The source refuses a frame that loses them.
            model.rig = frame.rig
            self._left = frame.rig.left
            self.note_camera(frame.camera)
            self._camera = self._camera or MetricCamera.of(model.rig.left)
            if not self._camera.matches(model.rig.left):
                raise UserError(
                    f"the camera changes at frame {frame.name} of {path}; train one model for each"
                )
            result = model(frame.image, frame.right)
            refused += [result.check.problem] if result.check.problem else []
            depth = np.where(result.confidence > _MIN_CONFIDENCE, result.depth, np.float32("nan"))
            if np.isfinite(depth).mean() > _MIN_COVERAGE:
                count += 1
                yield Samples.of_photo(result.image, depth, self.device)
        if len(refused) > count:
            raise UserError(f"{path} cannot teach: {refused[0]}")
