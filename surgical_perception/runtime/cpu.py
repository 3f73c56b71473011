"""The runner's CPU half: weights in the layout that oneDNN multiplies fastest.

torch's own layers pack their weights again for every call. These are the operators that Inductor uses.
"""

import platform

import torch
from torch import Tensor, nn

_TYPICAL_ROWS = 256


class _PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight, _TYPICAL_ROWS)
        self._bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self._weight.dtype).contiguous()
        return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")


class _PackedConv(nn.Module):
    def __init__(self, layer: nn.Conv2d, relu: bool) -> None:
        super().__init__()
        self.weight, self.bias, self._after = layer.weight, layer.bias, "relu" if relu else "none"
        self._geometry = list(layer.padding), list(layer.stride), list(layer.dilation), layer.groups
        self._packed: tuple[torch.Size, Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype).contiguous(memory_format=torch.channels_last)
        if not self._packed or self._packed[0] != x.shape:  # The best layout depends on the input's shape.
            weight = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *self._geometry, list(x.shape))
            self._packed = x.shape, weight
        return torch.ops.mkldnn._convolution_pointwise(
            x, self._packed[1], self.bias, *self._geometry, self._after, [], ""
        )


def pack_layers(module: nn.Module) -> None:
    """A ReLU that follows a convolution in a Sequential becomes part of it."""
    if not (platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()):
        return
    for parent in list(module.modules()):
        children = list(parent.named_children())
        for (name, child), (next_name, follower) in zip(children, [*children[1:], ("", None)], strict=False):
            if isinstance(child, nn.Linear):
                setattr(parent, name, _PackedLinear(child))
            elif isinstance(child, nn.Conv2d):
                relu = isinstance(parent, nn.Sequential) and isinstance(follower, nn.ReLU)
                setattr(parent, name, _PackedConv(child, relu))
                if relu:
                    setattr(parent, next_name, nn.Identity())
