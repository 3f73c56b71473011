"""Trains CMMCAN on warped stills and rendered pairs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from surgical_perception.errors import UserError
from surgical_perception.networks.cmmcan import Cmmcan, CmmcanConfig
from surgical_perception.runtime.device import training_precision
from surgical_perception.runtime.matcher_weights import MatcherWeightsInfo, load_matcher_network, save_matcher
from surgical_perception.sources.render.dice import Dice, step_seed
from surgical_perception.training.distributed import own_part, share_batch_norms
from surgical_perception.training.loop import Validation
from surgical_perception.training.matcher_losses import MatcherObjective
from surgical_perception.training.pair_augment import spoil
from surgical_perception.training.pairs import Pairs, bank_samples, look_up, rendered_pairs, warped_pairs
from surgical_perception.training.run import Run
from surgical_perception.training.samples import Notes, Samples
from surgical_perception.training.stills import read_stills, texture_tiles

_RENDERED_SHARE = 0.35


@dataclass(frozen=True)
class MatcherRecipe:
    network: CmmcanConfig
    scenes: int
    batch: int
    seed: int
    stills: tuple[Path, ...]
    validate: tuple[Path, ...] = ()  # Left out of the stills.
    start_from: Path | None = None

    def __post_init__(self) -> None:
        if self.scenes < 1 or self.batch < 2:
            raise UserError(
                f"scenes must be 1 or more and batch 2 or more, not {self.scenes} and {self.batch}"
            )


class MatcherTask:
    def __init__(self, recipe: MatcherRecipe, run: Run, compile: bool) -> None:
        device = run.device
        self.recipe, self._device = recipe, device
        self.cameras: list[list[float]] = []
        torch.manual_seed(recipe.seed)
        self._network = Cmmcan(recipe.network)
        self._training_data = f"{recipe.scenes} rendered pairs; {', '.join(p.name for p in recipe.stills)}"
        if recipe.validate:
            self._training_data += f" without {', '.join(p.name for p in recipe.validate)}"
        if recipe.start_from:
            self._network, start = load_matcher_network(recipe.start_from)
            if start.network != recipe.network:
                raise UserError(
                    f"{recipe.start_from} has other modules switched off; give the same --without"
                )
            if start.training_data != self._training_data:
                self._training_data += f"; before that, {start.training_data}"
        share_batch_norms(self._network)
        self._objective = MatcherObjective(self._network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._forward: Callable[[Pairs, Tensor], Tensor] = self._objective
        if compile and device.type == "cuda":
            self._forward = torch.compile(self._objective, mode="reduce-overhead", dynamic=False)

        def render(_: Notes) -> Iterable[Pairs]:
            tiles = texture_tiles(recipe.stills, recipe.validate, recipe.seed, device)
            return run.track(rendered_pairs(tiles, recipe.scenes, recipe.seed), "rendering")

        self._bank = _bank(run, "stills", recipe.stills, recipe.validate)
        if not self._bank:
            raise UserError("no images are left to train on; give --stills beyond the --validate folders")
        made_from = recipe.stills, recipe.validate, recipe.scenes, recipe.seed
        self._rendered = run.samples("rendered_pairs", made_from, render)
        unseen = _bank(run, "validation", recipe.validate, ()) if recipe.validate else self._bank
        dice = Dice(2**40, 2 * recipe.batch, device)
        self._validation = spoil(dice, warped_pairs(dice, unseen))[0]
        # A GPU makes the pairs of many steps in the time of one's.
        self._steps_per_chunk = 12 if device.type == "cuda" else 1
        self._chunk: tuple[int, Pairs, Tensor] | None = None

    def state(self) -> Mapping[str, Tensor]:
        return self._objective.state_dict(keep_vars=True)

    def loss(self, step: int) -> Tensor:
        index, place = divmod(step, self._steps_per_chunk)
        if self._chunk is None or self._chunk[0] != index:
            self._chunk = index, *self._make_chunk(index)
        _, pairs, known = self._chunk
        *parts, known = (own_part(x[place :: self._steps_per_chunk]).contiguous() for x in (*pairs, known))
        with training_precision(self._device):
            return self._forward(Pairs(*parts), known)

    @torch.no_grad()
    def validate(self) -> Validation:
        a, b, truth, visible, rig = self._validation
        network = self._network.eval()
        matching = network.match(network.encode(a), network.encode(b).descriptors, rig)
        flow = network.dense_flow(matching.levels[-1])
        network.train()
        error = (flow - truth).norm(dim=1, keepdim=True)
        errors = {f"over_{px}px": (error[visible > 0] > px).float().mean().item() for px in (0.25, 1, 3)}
        panels = torch.cat([a, b, look_up(b, flow), visible * (1 - error / 3).clamp(min=0)], dim=3)[:4]
        grey = (panels.flatten(0, 2) * 255).byte().cpu().numpy()
        return Validation(errors, np.dstack([grey] * 3))

    def save(self, path: Path) -> None:
        save_matcher(path, MatcherWeightsInfo(self.recipe.network, self._training_data), self._network)

    def _make_chunk(self, index: int) -> tuple[Pairs, Tensor]:
        seed, count = step_seed(self.recipe.seed, index) * 3, self.recipe.batch * self._steps_per_chunk
        rendered_count = round(_RENDERED_SHARE * count)
        dice = Dice(seed, rendered_count, self._device)
        rendered = Pairs(*(x.float() for x in self._rendered.draw(dice)))
        if index % 2:  # Upside down, a left eye is still a left eye.
            a, b, flow, visible, rig = (x.flip(2) for x in rendered)
            rendered = Pairs(a, b, torch.cat([flow[:, :1], -flow[:, 1:]], dim=1), visible, rig)
        warped = warped_pairs(Dice(seed + 1, count - rendered_count, self._device), self._bank)
        return spoil(Dice(seed + 2, count, self._device), Pairs.joined([rendered, warped]))


def _bank(run: Run, name: str, places: tuple[Path, ...], hold_out: tuple[Path, ...]) -> Samples:
    stills = read_stills(places, hold_out)
    return run.samples(name, (places, hold_out), lambda _: bank_samples(run.track(stills, f"reading {name}")))
