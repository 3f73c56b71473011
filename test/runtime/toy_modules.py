"""Small modules for the runner. They have a file of their own so that the compiling process can import it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Plan:
    gain: int = 1
    extra: bool = False
    read_on_host: bool = False


class Inputs(NamedTuple):
    image: Tensor
    offset: Tensor | None = None


class Outputs(NamedTuple):
    total: Tensor
    oldest: Tensor  # A view of the old state.
    same: Tensor  # The input itself.
    total_again: Tensor
    extra: Tensor | None


class State(NamedTuple):
    total: Tensor
    history: list[Tensor]  # The input, and then the old state moved along by one.
    halves: list[Tensor]  # Views of each other at first, which change places at each call.
    first: Tensor  # Passed through.
    extra: Tensor | None


class Accumulate(torch.nn.Module):
    """Its state takes every liberty that a state may, and all its arithmetic is exact."""

    def __init__(self, weight=1.0):
        super().__init__()
        self.register_buffer("weight", torch.tensor(weight))

    def forward(self, plan, inputs, state):
        image = inputs.image
        if plan.read_on_host and image.sum().item() < 0:
            raise ValueError("negative image")
        if state is None:
            both = torch.stack([image, image + 1])[:, None].repeat(1, 2, 1, 1)
            halves = list(both.contiguous(memory_format=torch.channels_last).chunk(2))
            state = State(torch.zeros_like(image), [image, image], halves, image[:1].expand_as(image), None)
        total = state.total + plan.gain * self.weight * image + state.halves[0][0, 1] + state.first
        if inputs.offset is not None:
            total = total + inputs.offset
        extra = (image if state.extra is None else state.extra + image) if plan.extra else None
        outputs = Outputs(total, state.history[1][1:], image, total, extra)
        return outputs, State(total, [image, state.history[0]], state.halves[::-1], state.first, extra)


def frame(number, rows=3):
    return Inputs(np.arange(rows * 4, dtype=np.float32).reshape(rows, 4) + number % 50)


class Checked:
    """Calls a runner, and compares each output with what the bare module gives."""

    def __init__(self, runner, weight=1.0):
        self.runner, self._module, self._state, self._count = runner, Accumulate(weight), None, 0

    def run(self, calls, plan=Plan(), rows=3, offset=None):
        for _ in range(calls):
            self._count += 1
            image = frame(self._count, rows).image
            plain = Inputs(torch.tensor(image), None if offset is None else offset.cpu())
            expected, self._state = self._module(plan, plain, self._state)
            actual = self.runner(plan, Inputs(image, offset), Outputs._fields)
            assert {name: x.tolist() for name, x in actual.items()} == {
                name: x.tolist() for name, x in expected._asdict().items() if x is not None
            }
            for array in (image, *actual.values()):  # They are the caller's.
                array.fill(-1)

    def reset(self):
        self.runner.reset()
        self._state = None
