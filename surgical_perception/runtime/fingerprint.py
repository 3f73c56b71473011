"""Names compiled code after the operations that a step does, whatever source code asked for them."""

import hashlib
import itertools
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakTensorKeyDictionary

from surgical_perception.runtime.device import describe_device
from surgical_perception.runtime.step import Step


def fingerprint(step: Step, inputs: list[Tensor], state: list[Tensor], options: object) -> str:
    """Runs `step` once. The weights' values do not count, since they are inputs of the compiled code."""
    log = _OperationLog()
    log.write(torch.__version__, sys.version_info[:2], step.device, describe_device(step.device), options)
    log.declare([*step.weights.values(), *inputs, *state])
    with log:
        result = step(inputs, state)
    log.write(result.tensors)
    return log.digest.hexdigest()[:32]


class _OperationLog(TorchDispatchMode):
    """Hashes each operation with its arguments. A tensor is known by the order in which it appeared."""

    def __init__(self) -> None:
        super().__init__()
        self.digest = hashlib.sha256()
        self._numbers = WeakTensorKeyDictionary()
        self._counter = itertools.count()

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self.write(str(operation), args, list(kwargs.items()))
        result = operation(*args, **kwargs)
        self.declare(result if isinstance(result, tuple | list) else [result])
        return result

    def declare(self, values: Sequence[Any]) -> None:
        for value in values:
            if isinstance(value, Tensor):
                self._numbers[value] = next(self._counter)
                self.write(value.shape, value.stride(), value.dtype)

    def write(self, *values: Any) -> None:
        self.digest.update(repr(self._describe(values)).encode())

    def _describe(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return [self._describe(item) for item in value]
        if not isinstance(value, Tensor):
            return value
        if value in self._numbers:
            return "tensor", self._numbers[value]
        return "constant", value.dtype, value.tolist()  # It becomes part of the code.
