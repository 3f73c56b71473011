"""Trains a Surgical-DINO adapter on rendered scenes and real frames."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.image import shrink
from surgical_perception.errors import UserError
from surgical_perception.evaluation.depth import score_depth
from surgical_perception.evaluation.reference_depth import frames_with_depth
from surgical_perception.networks.surgical_dino import SurgicalDino, SurgicalDinoConfig
from surgical_perception.perception.mono_depth import MonoDepth
from surgical_perception.runtime.backbone import hub_name, load_backbone
from surgical_perception.runtime.device import training_precision
from surgical_perception.runtime.weights import DepthWeightsInfo, save_depth_weights
from surgical_perception.sources.render.dice import Dice
from surgical_perception.sources.render.textures import training_tiles
from surgical_perception.sources.rendered import RenderedSource
from surgical_perception.training.depth_data import Samples, augment, rendered_samples
from surgical_perception.training.depth_losses import gradient_loss, pixel_loss
from surgical_perception.training.loop import Track, Validation
from surgical_perception.training.stills import read_stills

_LABELLED_SHARE, _TAUGHT_SHARE = 0.07, 0.35


@dataclass(frozen=True)
class DepthRecipe:
    network: SurgicalDinoConfig
    scenes: int
    batch: int
    seed: int = 0
    stills: tuple[Path, ...] = ()  # Textures for the scenes, and what the teachers label.
    labelled: tuple[Path, ...] = ()
    teachers: tuple[Path, ...] = ()
    validate: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if self.scenes < 1 or self.batch < 1:
            raise UserError(f"scenes and batch must be 1 or more, not {self.scenes} and {self.batch}")
        if self.teachers and not self.stills:
            raise UserError("a teacher needs images to label; give --stills")
        both = {path.resolve() for path in self.labelled} & {path.resolve() for path in self.validate}
        if both:
            raise UserError(f"{both.pop()} is given for training and for validation; choose one")

    def training_data(self) -> str:
        parts = [f"{self.scenes} rendered scenes"]
        if self.stills:
            uses = "textures and model-labelled frames" if self.teachers else "textures"
            parts.append(f"{uses} from {', '.join(path.name for path in self.stills)}")
        return "; ".join(parts + [f"depth of {path.name}" for path in self.labelled])


class DepthTask:
    def __init__(self, recipe: DepthRecipe, backbone: str | None, device: torch.device, track: Track) -> None:
        self.recipe, self._device = recipe, device
        config = recipe.network
        torch.manual_seed(recipe.seed)
        encoder = load_backbone(backbone or hub_name(config.size), config.size, config.input_px)
        self._network = SurgicalDino(config, encoder).to(device)
        self._validation = {path.name: list(frames_with_depth(path)) for path in recipe.validate} or {
            "rendered": [next(iter(RenderedSource(-seed, 320, 256))) for seed in range(1, 5)]
        }

        real = [frame for path in recipe.labelled for frame in track(frames_with_depth(path), path.name)]
        photos = [(frame.image, frame.depth_m) for frame in real if frame.depth_m is not None]
        stills = list(track(read_stills(recipe.stills), "reading stills"))
        self._pools = [
            (Samples.joined(samples), round(share * recipe.batch))
            for pairs, share in ((photos, _LABELLED_SHARE), (self._taught(stills, track), _TAUGHT_SHARE))
            if (
                samples := [
                    Samples.of_photo(x, depth, device) for x, depth in pairs if (depth > 0).mean() > 0.02
                ]
            )
        ]
        tiles = training_tiles(stills, recipe.seed, device)
        scenes = Samples.joined(track(rendered_samples(tiles, recipe.scenes, recipe.seed), "rendering"))
        self._pools.append((scenes, recipe.batch - sum(count for _, count in self._pools)))

    def state(self) -> Mapping[str, Tensor]:
        return self._network.adapter()

    def loss(self, step: int) -> Tensor:
        seed = (self.recipe.seed * 1_000_003 + step) * 4
        drawn = [
            pool.draw(Dice(seed + i, count, self._device)) for i, (pool, count) in enumerate(self._pools)
        ]
        images, truth = (torch.cat(parts) for parts in zip(*drawn, strict=True))
        dice = Dice(seed + 3, len(images), self._device)
        images, truth = augment(dice, images, truth, self.recipe.network.input_px)
        with training_precision(self._device):
            depth = self._network(images)
        depth = F.interpolate(depth, truth.shape[2:], mode="bilinear")
        return pixel_loss(depth, truth) + gradient_loss(depth, truth)

    def validate(self) -> Validation:
        scores = {name: score_depth(self._estimate, frames) for name, frames in self._validation.items()}
        errors = {name: score.model.abs_rel for name, score in scores.items()}
        return Validation(errors, np.vstack([score.picture for score in scores.values()]))

    def save(self, path: Path) -> None:
        config = self.recipe.network
        info = DepthWeightsInfo(hub_name(config.size), config, self.recipe.training_data())
        save_depth_weights(path, info, self.state())

    @torch.no_grad()
    def _estimate(self, image: np.ndarray) -> np.ndarray:
        side = self.recipe.network.input_px
        depth = self._network(shrink(torch.from_numpy(image).to(self._device), side, side))
        return F.interpolate(depth, image.shape[:2], mode="bilinear")[0, 0].cpu().numpy()

    def _taught(self, stills: list[np.ndarray], track: Track) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """The teachers' geometric mean over each still and its mirror image, which is steadier."""
        teachers = [MonoDepth(weights=path, device=self._device) for path in self.recipe.teachers]
        for still in track(stills, "labelling stills") if teachers else ():
            views = [teacher(still[:, ::way]).depth[:, ::way] for teacher in teachers for way in (1, -1)]
            yield still, np.exp(np.log(views).mean(axis=0))
