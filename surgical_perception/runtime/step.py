"""One call of a module, as a function from tensors to tensors: the form that is captured and compiled."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from surgical_perception.runtime.device import in_low_precision
from surgical_perception.runtime.trees import Flat, Layout, flatten


class Key(NamedTuple):
    """Calls with equal keys do the same operations."""

    plan: Hashable
    inputs: Layout
    state: Layout


class Result(NamedTuple):
    outputs: Flat
    state: Flat

    @property
    def tensors(self) -> list[Tensor]:
        return self.outputs.tensors + self.state.tensors


@dataclass(frozen=True)
class Step:
    module: nn.Module
    device: torch.device
    key: Key

    def __call__(self, inputs: list[Tensor], state: list[Tensor]) -> Result:
        arguments = self.key.plan, Flat(self.key.inputs, inputs).tree(), Flat(self.key.state, state).tree()
        outputs, new_state = in_low_precision(self.module, self.device)(*arguments)
        return Result(flatten(outputs), flatten(new_state))

    @property
    def weights(self) -> dict[str, Tensor]:
        return {**dict(self.module.named_parameters()), **dict(self.module.named_buffers())}
