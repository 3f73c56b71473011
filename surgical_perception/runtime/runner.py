"""Runs any module fast: low precision everywhere, and one captured graph per input size on a GPU."""

import warnings

import numpy as np
import torch
from torch import Tensor, nn

from surgical_perception.runtime.cpu import pack_linear_layers
from surgical_perception.runtime.cuda import GraphCache
from surgical_perception.runtime.device import fast_dtype, in_low_precision
from surgical_perception.runtime.memory import reuse_freed_memory


class Runner:
    """Takes over `module`, whose forward takes tensors and returns a tuple of them.

    Arrays are uploaded; tensors must be on the device already, and None is passed on. The outputs come
    back as arrays that are the caller's to keep, except the last `kept`: those stay tensors on the device,
    valid until the next call, which may take them as its last inputs. One thread at a time may call it.
    """

    def __init__(
        self,
        module: nn.Module,
        device: torch.device,
        *,
        kept: int = 0,
        compile: bool = False,
    ) -> None:
        reuse_freed_memory()
        self.device = device
        self._kept = kept
        self._module = module.eval().requires_grad_(False).to(device)
        # Autocast would otherwise convert these weights again for every frame.
        for layer in module.modules():
            if isinstance(layer, nn.Linear):
                layer.to(fast_dtype(device))
            elif isinstance(layer, nn.Conv2d):
                layer.to(fast_dtype(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._graphs = GraphCache(module, compile, kept, device) if device.type == "cuda" else None
        if not self._graphs:
            pack_linear_layers(module)

    def __call__(self, *inputs: np.ndarray | Tensor | None) -> tuple[list[np.ndarray], list[Tensor]]:
        tensors = [_as_tensor(x) if isinstance(x, np.ndarray) else x for x in inputs]
        if self._graphs:
            return self._graphs.run(tensors)
        outputs = list(in_low_precision(self._module, self.device)(*tensors))
        split = len(outputs) - self._kept
        return [x.contiguous().numpy() for x in outputs[:split]], outputs[split:]

    @property
    def compiling(self) -> str:
        """off, waiting (for frames), running, done or failed."""
        return self._graphs.compiling if self._graphs else "off"

    def wait_until_compiled(self) -> None:
        """Blocks until the compilations that have begun are in use."""
        if self._graphs:
            self._graphs.wait_until_compiled()


def _as_tensor(value: np.ndarray) -> Tensor:
    if value.flags.writeable:
        return torch.from_numpy(np.ascontiguousarray(value))
    with warnings.catch_warnings():  # Inputs are only read, so a read-only array needs no copy.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(np.ascontiguousarray(value))
