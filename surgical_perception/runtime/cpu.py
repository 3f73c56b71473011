"""The runner's CPU half: weights in the layout that oneDNN multiplies fastest."""

import platform

import torch
from torch import Tensor, nn

_TYPICAL_ROWS = 256


class _PackedLinear(nn.Module):
    """torch's own layer packs its weight again for every call. These are the operators that Inductor uses."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight, _TYPICAL_ROWS)
        self._bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self._weight.dtype).contiguous()
        return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")


def pack_linear_layers(module: nn.Module) -> None:
    if platform.machine() == "x86_64" and torch.backends.mkldnn.is_available():
        for parent in list(module.modules()):
            for name, child in list(parent.named_children()):
                if isinstance(child, nn.Linear):
                    setattr(parent, name, _PackedLinear(child))
