"""Relative depth for any endoscope from nothing: rendered scenes, mixed with real frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from surgical_perception.errors import UserError
from surgical_perception.evaluation.data_sets import sequence_name
from surgical_perception.evaluation.reference_depth import frames_with_depth
from surgical_perception.perception.mono_depth import MonoDepth
from surgical_perception.runtime.weights import load_depth_weights
from surgical_perception.sources.render.dice import Dice, step_seed
from surgical_perception.training.adapter import AdapterRecipe, AdapterTask
from surgical_perception.training.depth_augment import augment
from surgical_perception.training.depth_data import (
    draw_with_depth,
    known_part,
    photo_sample,
    rendered_validation,
    rendered_views,
    scene_sample,
)
from surgical_perception.training.run import Run
from surgical_perception.training.samples import Notes
from surgical_perception.training.stills import read_stills, texture_tiles

_LABELLED_SHARE, _TAUGHT_SHARE = 0.07, 0.35


@dataclass(frozen=True, kw_only=True)
class RenderedRecipe(AdapterRecipe):
    scenes: int
    stills: tuple[Path, ...] = ()  # Textures for the scenes, and what the teachers label.
    labelled: tuple[Path, ...] = ()
    teachers: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if self.teachers and not self.stills:
            raise UserError("a teacher needs images to label; give --stills")
        self.refuse_to_validate_on(self.labelled)


class RenderedTask(AdapterTask):
    recipe: RenderedRecipe

    def __init__(self, recipe: RenderedRecipe, backbone: str | None, run: Run) -> None:
        super().__init__(recipe, backbone, run)
        teachers = [load_depth_weights(path)[0] for path in recipe.teachers]
        labelled = run.samples("labelled", recipe.labelled, lambda _: _samples_of(self._labelled()))
        taught = run.samples(
            "taught", (recipe.stills, recipe.teachers), lambda _: _samples_of(self._taught())
        )
        shares = (labelled, _LABELLED_SHARE), (taught, _TAUGHT_SHARE)
        self._pools = [(pool, round(share * recipe.batch)) for pool, share in shares if pool]
        scenes = run.samples("scenes", (recipe.stills, recipe.scenes, recipe.seed), self._render)
        self._pools.append((scenes, recipe.batch - sum(count for _, count in self._pools)))
        self.samples = recipe.scenes

        parts = [f"{recipe.scenes} rendered scenes"]
        if recipe.stills:
            uses = "textures and model-labelled frames" if teachers else "textures"
            parts.append(f"{uses} from {', '.join(path.name for path in recipe.stills)}")
        parts += [f"depth of {path.name}" for path in recipe.labelled]
        seen = [*map(sequence_name, recipe.labelled), *(name for t in teachers for name in t.sequences)]
        self.set_up("; ".join(parts), seen, {} if recipe.validate else rendered_validation())

    def loss(self, step: int) -> Tensor:
        seed = step_seed(self.recipe.seed, step) * 4
        drawn = [
            draw_with_depth(pool, Dice(seed + i, count, self.device))
            for i, (pool, count) in enumerate(self._pools)
        ]
        images, truth = (torch.cat(parts) for parts in zip(*drawn, strict=True))
        dice = Dice(seed + 3, len(images), self.device)
        return self.supervised_loss(*augment(dice, images, truth, self.config.input_px))

    def _render(self, _: Notes) -> Iterator[tuple[Tensor, Tensor]]:
        recipe = self.recipe
        tiles = texture_tiles(recipe.stills, (), recipe.seed, self.device)
        return map(
            scene_sample, self.run.track(rendered_views(tiles, recipe.scenes, recipe.seed), "rendering")
        )

    def _labelled(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for path in self.recipe.labelled:
            for frame in self.run.track(frames_with_depth(path), path.name):
                yield frame.image, frame.depth_m

    def _taught(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The teachers' geometric mean over each still and its mirror image, which is steadier."""
        teachers = [MonoDepth(weights=path, device=self.device) for path in self.recipe.teachers]
        for still in self.run.track(read_stills(self.recipe.stills), "labelling stills") if teachers else ():
            views = [teacher.alone(still[:, ::way])[:, ::way] for teacher in teachers for way in (1, -1)]
            yield still, np.exp(np.log(views).mean(axis=0))


def _samples_of(photos: Iterable[tuple[np.ndarray, np.ndarray]]) -> Iterator[tuple[Tensor, Tensor]]:
    return (photo_sample(*known_part(image, depth)) for image, depth in photos if (depth > 0).mean() > 0.02)
