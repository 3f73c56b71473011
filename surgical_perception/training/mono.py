"""Trains depth and the instrument mask together, on one adapter: how the shipped weights are made."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.disparity import NOMINAL_DEPTH_M
from surgical_perception.evaluation.data_sets import sequence_name
from surgical_perception.evaluation.instruments import InstrumentFinder
from surgical_perception.runtime.device import training_precision
from surgical_perception.runtime.instrument_weights import (
    InstrumentWeightsInfo,
    adapter_digest,
    head_beside,
    load_instrument_networks,
    save_instrument_head,
)
from surgical_perception.sources.render.dice import step_seed
from surgical_perception.sources.render.scenes import View
from surgical_perception.training.adapter import AdapterRecipe, AdapterTask
from surgical_perception.training.depth_data import rendered_validation, rendered_views
from surgical_perception.training.depth_losses import gradient_loss, pixel_loss
from surgical_perception.training.distributed import own_part
from surgical_perception.training.instrument_augment import compose
from surgical_perception.training.instrument_data import (
    MaskedStillsRecipe,
    StillPool,
    labelled_examples,
    rendered_cutouts,
    share_out,
)
from surgical_perception.training.instruments import MaskedStills, mask_loss
from surgical_perception.training.loop import Validation
from surgical_perception.training.mono_data import scene_stills, stereo_stills, taught_stills
from surgical_perception.training.run import Run
from surgical_perception.training.stills import texture_tiles

_MODEL_LABELLED_SHARE, _STEREO_SHARE, _SCENE_SHARE = 0.25, 0.125, 0.25
_LARGER_EVERY = 8  # steps


@dataclass(frozen=True, kw_only=True)
class MonoRecipe(AdapterRecipe, MaskedStillsRecipe):
    head: Path | None = None  # That of `start_from`. None is the shipped one.
    stereo: tuple[Path, ...] = ()
    textures: tuple[Path, ...] = ()
    scenes: int
    frozen_blocks: int = 0

    def __post_init__(self) -> None:
        self.refuse_to_validate_on(self.stereo)


class MonoTask(AdapterTask):
    recipe: MonoRecipe

    def __init__(self, recipe: MonoRecipe, backbone: str | None, run: Run) -> None:
        self._stills = stills = MaskedStills(recipe)
        super().__init__(recipe, backbone, run)
        self.config = replace(self.config, edges=True, gpu_input_px=recipe.network.gpu_input_px)
        teacher, head, earlier = load_instrument_networks(recipe.head, recipe.start_from, backbone)
        teacher.encoder.merge_lora()
        finder, device = InstrumentFinder(teacher, head, run.device), run.device

        def pool(name: str, made_from: object, made: Iterator) -> StillPool:
            return StillPool(run, name, (made_from, earlier.adapter_digest), made)

        trained, taught = labelled_examples(stills.trained, False), labelled_examples(stills.taught, True)
        stereo = stereo_stills(
            recipe.stereo, finder, backbone if self.config.size == "small" else None, device
        )
        rendered_from = recipe.textures, recipe.hold_out, recipe.scenes, recipe.seed
        pools = [
            (pool("stills", stills.trained_from, taught_stills(trained, teacher, device)), 1.0),
            (
                pool("model_labelled", stills.taught_from, taught_stills(taught, teacher, device)),
                _MODEL_LABELLED_SHARE,
            ),
            (pool("stereo", recipe.stereo, stereo), _STEREO_SHARE),
            (pool("scenes", rendered_from, scene_stills(self._views())), _SCENE_SHARE),
        ]
        self._pools = share_out(recipe.batch, pools)
        measured = [pool for pool, _ in pools[2:]]
        flags = [pool in measured for pool, count in self._pools for _ in range(count)]
        self._is_measured = torch.tensor(flags, device=device).view(-1, 1, 1, 1)
        self._cutouts = rendered_cutouts(run, recipe.cutouts, recipe.seed)

        parts = [stills.in_words, f"{recipe.scenes} rendered scenes"]
        parts += [f"stereo depth of {path.name}" for path in recipe.stereo]
        validation = {} if recipe.validate else rendered_validation()
        self.set_up("; ".join(parts), [*map(sequence_name, recipe.stereo)], validation)
        self.network.encoder.blocks[: recipe.frozen_blocks].requires_grad_(False)
        assert self.network.edges
        self._head = self.network.edges.instruments.requires_grad_()
        self._head.load_state_dict(head.state_dict())
        self._operations = stills.operations_after(earlier)

    def loss(self, step: int) -> Tensor:
        larger = self.config.gpu_input_px if step % _LARGER_EVERY == 0 else None
        self.network.encoder.resize(larger or self.config.input_px)
        seed = step_seed(self.recipe.seed, step)
        composed = compose(seed, self._pools, self._cutouts, self.network.input_px, upright=True)
        images, instruments, log_depth = map(own_part, composed)
        with training_precision(self.device):
            depth, logits = self.network.decode(self.network.encode(images), images)
        assert logits is not None
        depth, log_depth = F.avg_pool2d(depth.log(), 2).exp(), F.avg_pool2d(log_depth, 2)
        truth = (log_depth - log_depth.nanmean((2, 3), keepdim=True)).exp() * NOMINAL_DEPTH_M
        # A teacher's depth is smooth, and must not teach that real tissue has no folds.
        fine_truth = torch.where(own_part(self._is_measured), truth, torch.nan)
        # An instrument's depth is partly a guess, and its large errors would drown the tissue's.
        tissue_truth = torch.where(F.max_pool2d(instruments, 2) < 0.1, truth, torch.nan)
        depth_loss = pixel_loss(depth, truth) + pixel_loss(depth, tissue_truth)
        return mask_loss(logits, instruments) + depth_loss + gradient_loss(depth, fine_truth)

    def validate(self) -> Validation:
        self.network.encoder.resize(self.config.input_px)
        depth = super().validate()
        masks = self._stills.validate(InstrumentFinder(self.network, self._head, self.device))
        return Validation(depth.errors | masks.errors, np.vstack([depth.picture, masks.picture]))

    def save(self, path: Path) -> None:
        super().save(path)
        digest = adapter_digest(self.network)
        info = InstrumentWeightsInfo(self.config.size, digest, self.info.training_data, self._operations)
        save_instrument_head(head_beside(path), info, self._head)

    def _views(self) -> Iterator[View]:
        recipe = self.recipe
        tiles = texture_tiles(recipe.textures, self._stills.held_out_folders, recipe.seed, self.device)
        yield from rendered_views(tiles, recipe.scenes, recipe.seed)
