"""Arrays to tensors, and tensors to arrays that are the caller's to keep."""

import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surgical_perception.runtime import cuda
from surgical_perception.runtime.trees import Flat, flatten, storage_of

_MB = 2**20
_MAX_PINNED_BYTES = 256 * _MB
_RESULTS_IN_FLIGHT = 3  # One being made, one being published, and the last.


def as_tensors(inputs: Any) -> Flat:
    """Each array becomes a new tensor on the host, over the same memory if it is contiguous."""
    return flatten(inputs._make(_as_tensor(x) if isinstance(x, np.ndarray) else x for x in inputs))


def _as_tensor(array: np.ndarray) -> Tensor:
    # NumPy calls a reversed axis of length 1 contiguous, but torch refuses it.
    if not array.flags.c_contiguous or min(array.strides, default=0) < 0:
        array = array.copy()
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings():  # Inputs are only read, so a read-only array needs no copy.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


class Downloader:
    """A GPU's result lives in the pinned block that it arrived in, which torch reuses once it is dropped."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pinned: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()

    def __call__(
        self, tensors: Mapping[str, Tensor], in_use: set[int] | None = None
    ) -> dict[str, np.ndarray]:
        """Given the host memory that is `in_use`, the tensors outside it are handed over without a copy."""
        # Pinned memory is scarce, so a caller that hoards results gets ordinary memory.
        held = sum(max(array.nbytes, _MB) for array in self._pinned.values())
        pin = self._device.type == "cuda" and held < _MAX_PINNED_BYTES
        arrays = {}
        for name, tensor in tensors.items():
            if in_use is None or storage_of(tensor) in in_use:
                arrays[name] = self._copy(tensor, pin)
            else:
                arrays[name] = tensor.contiguous().numpy()
                in_use = in_use | {storage_of(tensor)}
        cuda.wait(self._device)
        return arrays

    def reserve(self, tensors: Sequence[Tensor]) -> None:
        """Pinning takes milliseconds a block, so leave blocks for these in torch's cache."""
        if self._device.type == "cuda":
            blocks = [_empty_on_host(x, pin=True) for x in _RESULTS_IN_FLIGHT * list(tensors)]
            blocks.clear()

    def _copy(self, tensor: Tensor, pin: bool) -> np.ndarray:
        array = _empty_on_host(tensor, pin).copy_(tensor, non_blocking=pin).numpy()
        if pin:
            self._pinned[id(array)] = array
        return array


def _empty_on_host(like: Tensor, pin: bool) -> Tensor:
    return torch.empty(like.shape, dtype=like.dtype, pin_memory=pin)
