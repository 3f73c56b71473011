"""Relative depth for any endoscope, from rendered scenes and real frames: how the shipped adapter is made."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from surgical_perception.evaluation.data_sets import sequence_name
from surgical_perception.evaluation.reference_depth import frames_with_depth
from surgical_perception.perception.mono_depth import MonoDepth
from surgical_perception.sources.render.dice import Dice, step_seed
from surgical_perception.sources.render.textures import training_tiles
from surgical_perception.training.adapter import AdapterTask, DepthRecipe
from surgical_perception.training.depth_augment import augment
from surgical_perception.training.depth_data import Samples, rendered_samples, rendered_validation
from surgical_perception.training.loop import Track
from surgical_perception.training.stills import read_stills

_LABELLED_SHARE, _TAUGHT_SHARE = 0.07, 0.35


class RenderedTask(AdapterTask):
    def __init__(self, recipe: DepthRecipe, backbone: str | None, device: torch.device, track: Track) -> None:
        super().__init__(recipe, backbone, device)
        teachers = [MonoDepth(weights=path, device=device) for path in recipe.teachers]
        real = (frame for path in recipe.labelled for frame in track(frames_with_depth(path), path.name))
        photos = ((frame.image, frame.depth_m) for frame in real if frame.depth_m is not None)
        stills = list(track(read_stills(recipe.stills), "reading stills"))
        taught = _taught(teachers, track(stills, "labelling stills")) if teachers else ()
        self._pools = []
        for pairs, share in ((photos, _LABELLED_SHARE), (taught, _TAUGHT_SHARE)):
            samples = [Samples.of_field(x, depth, device) for x, depth in pairs if (depth > 0).mean() > 0.02]
            if samples:
                self._pools.append((Samples.joined(samples), round(share * recipe.batch)))
        tiles = training_tiles(stills, recipe.seed, device)
        scenes = Samples.joined(track(rendered_samples(tiles, recipe.scenes, recipe.seed), "rendering"))
        self._pools.append((scenes, recipe.batch - sum(count for _, count in self._pools)))
        self.samples = recipe.scenes

        parts = [f"{recipe.scenes} rendered scenes"]
        if recipe.stills:
            uses = "textures and model-labelled frames" if teachers else "textures"
            parts.append(f"{uses} from {', '.join(path.name for path in recipe.stills)}")
        parts += [f"depth of {path.name}" for path in recipe.labelled]
        seen = [*map(sequence_name, recipe.labelled), *(name for t in teachers for name in t.info.sequences)]
        self.set_up("; ".join(parts), seen, {} if recipe.validate else rendered_validation())

    def loss(self, step: int) -> Tensor:
        seed = step_seed(self.recipe.seed, step) * 4
        drawn = [pool.draw(Dice(seed + i, count, self.device)) for i, (pool, count) in enumerate(self._pools)]
        images, truth = (torch.cat(parts) for parts in zip(*drawn, strict=True))
        dice = Dice(seed + 3, len(images), self.device)
        return self.supervised_loss(*augment(dice, images, truth, self.config.input_px))


def _taught(
    teachers: list[MonoDepth], stills: Iterable[np.ndarray]
) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    """The teachers' geometric mean over each still and its mirror image, which is steadier."""
    for still in stills:
        views = [teacher(still[:, ::way]).depth[:, ::way] for teacher in teachers for way in (1, -1)]
        yield still, np.exp(np.log(views).mean(axis=0))
