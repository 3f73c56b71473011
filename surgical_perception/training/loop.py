"""The one training loop: by steps or by the clock, resumable, with validation pictures."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from surgical_perception.errors import UserError
from surgical_perception.sources.images import write_image
from surgical_perception.training import distributed
from surgical_perception.training.checkpoint import Checkpoint, Progress

_CHECKPOINT_EVERY_S = 60
_WARM_UP = 0.04


@dataclass(frozen=True)
class Schedule:
    """Training ends at `steps` or after `minutes`, and the learning rate anneals towards the nearer."""

    steps: int
    learning_rate: float
    minutes: float | None = None
    weight_decay: float = 1e-4
    validations: int = 8
    anneal: bool = True

    def __post_init__(self) -> None:
        for name in ("steps", "learning_rate", "minutes", "validations"):
            if getattr(self, name) is not None and not getattr(self, name) > 0:
                raise UserError(f"{name} must be above 0, not {getattr(self, name)}")

    def fraction(self, progress: Progress) -> float:
        by_the_clock = progress.seconds / 60 / self.minutes if self.minutes else 0
        return min(1, max(progress.step / self.steps, by_the_clock))


@dataclass(frozen=True)
class Validation:
    errors: dict[str, float]  # Lower is better; their mean picks the best weights.
    picture: np.ndarray


class Task(Protocol):
    recipe: Any  # A dataclass. A run resumes only with an equal one.
    cameras: list[list[float]]  # The numbers of the calibrations that it used, which must be equal too.

    def state(self) -> Mapping[str, Tensor]:
        """The live tensors that training changes. Those that require a gradient are optimised."""

    def loss(self, step: int) -> Tensor:
        """On a batch that depends on the step alone, so that resuming changes nothing."""

    def validate(self) -> Validation: ...

    def save(self, path: Path) -> None: ...


def train(task: Task, schedule: Schedule, out: Path, report: Callable[[float, str], None]) -> None:
    """Writes last.safetensors, best.safetensors, checkpoint.pt, log.jsonl and pictures to `out`."""
    learned = [value for value in task.state().values() if value.requires_grad]
    optimiser = torch.optim.AdamW(learned, weight_decay=schedule.weight_decay, fused=True)
    checkpoint = Checkpoint(out, task.recipe, task.cameras, task.state(), optimiser)
    resumed = checkpoint.resume()
    progress = resumed or Progress()
    progress.validated = int(schedule.fraction(progress) * schedule.validations)  # The run may be longer now.
    if resumed is None and distributed.is_first():
        if any((out / name).exists() for name in ("last.safetensors", "best.safetensors")):
            raise UserError(f"{out} holds weights but no checkpoint to resume; train into another folder")
        checkpoint.save(progress)
    first_step, saved_s, status = progress.step, progress.seconds, ""
    while (fraction := schedule.fraction(progress)) < 1:
        started = time.monotonic()
        share = min((fraction + 1e-3) / _WARM_UP, (1 - fraction) / 0.7, 1) if schedule.anneal else 1
        optimiser.param_groups[0]["lr"] = schedule.learning_rate * share
        optimiser.zero_grad()
        loss = task.loss(progress.step)
        loss.backward()
        loss = loss.detach().clone()
        distributed.average([loss, *(value.grad for value in learned if value.grad is not None)])
        torch.nn.utils.clip_grad_norm_(learned, 1.0)
        optimiser.step()
        progress.step += 1
        if progress.step > first_step + 3:  # The first steps may compile.
            progress.seconds += distributed.from_first(time.monotonic() - started)

        due = int(schedule.fraction(progress) * schedule.validations)
        validating = due > progress.validated
        if distributed.is_first() and (validating or progress.seconds > saved_s + _CHECKPOINT_EVERY_S):
            if not all(value.isfinite().all() for value in learned):
                raise UserError(f"training diverged by step {progress.step}; lower the learning rate")
            if validating:
                progress.validated = due
                status = _validate(task, progress, loss.item(), out)
            checkpoint.save(progress)
            saved_s = progress.seconds
        report(schedule.fraction(progress), f"step {progress.step} {status}")


def _validate(task: Task, progress: Progress, loss: float, out: Path) -> str:
    validation = task.validate()
    task.save(out / "last.safetensors")
    error = float(np.mean(list(validation.errors.values())))
    if error < progress.best:
        progress.best = error
        task.save(out / "best.safetensors")
    write_image(out / f"validation_{progress.step:06d}.png", validation.picture)
    entry = {"step": progress.step, "seconds": progress.seconds, "loss": loss, **validation.errors}
    with (out / "log.jsonl").open("a") as log:
        print(json.dumps(entry), file=log)
    return " ".join(f"{name} {value:.3f}" for name, value in validation.errors.items())
