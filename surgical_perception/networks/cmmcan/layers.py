"""Building blocks. Kernels that halve the size are even, so that cells stay centred on their pixels."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

IMAGE, FLOW = 0, 1


class ConvNorm(nn.Module):
    """One convolution for all modalities, and a batch norm for each."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1, modalities: int = 1
    ) -> None:
        super().__init__()
        conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride) // 2, groups=groups, bias=False)
        self.conv: nn.Conv2d | None = conv
        self.per_modality = nn.ModuleList(nn.BatchNorm2d(outputs) for _ in range(modalities))

    def forward(self, x: Tensor, modality: int = IMAGE) -> Tensor:
        return self.per_modality[modality](self.conv(x) if self.conv else x)

    def fold(self) -> None:
        if self.conv:
            self.per_modality = nn.ModuleList(fuse_conv_bn_eval(self.conv, n) for n in self.per_modality)  # type: ignore[arg-type]
            self.conv = None


def fold_norms(network: nn.Module) -> None:
    """For inference: each batch norm becomes part of its convolution."""
    for module in list(network.eval().modules()):
        if isinstance(module, ConvNorm):
            module.fold()
        elif isinstance(module, nn.Sequential):  # There, a runner can join it with the ReLU that follows.
            for index, layer in enumerate(module):
                if isinstance(layer, ConvNorm):
                    layer.fold()
                    module[index] = layer.per_modality[IMAGE]


def conv_stack(*widths: int) -> nn.Sequential:
    """A 1x1 convolution and then 3x3 ones, each with a norm and a ReLU."""
    layers: list[nn.Module] = []
    for index in range(len(widths) - 1):
        layers += [ConvNorm(widths[index], widths[index + 1], 3 if index else 1), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def resize_like(x: Tensor, target: Tensor) -> Tensor:
    # Autocast would widen this to float32 on a GPU.
    with torch.autocast(x.device.type, enabled=False):
        return F.interpolate(x, target.shape[2:], mode="bilinear")


def normalise(descriptors: Tensor) -> Tensor:
    """(B, C, H, W) with zero mean and unit variance along C."""
    with torch.autocast(descriptors.device.type, enabled=False):
        return F.layer_norm(descriptors.permute(0, 2, 3, 1), descriptors.shape[1:2]).permute(0, 3, 1, 2)


def cell_centres(height: int, width: int, stride: float, device: torch.device) -> Tensor:
    """x and y in pixels, (1, 2, height, width)."""
    x, y = ((torch.arange(n, device=device) + 0.5) * stride - 0.5 for n in (width, height))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"))[None]


def look_up(planes: Tensor, flow: Tensor) -> Tensor:
    """What `planes` hold where a flow (B, 2, H, W) in their own pixels points; 0 outside."""
    height, width = flow.shape[2:]
    x, y = (torch.arange(1 - n, n, 2, device=flow.device) / n for n in (width, height))
    grid = torch.stack([x.add(flow[:, 0], alpha=2 / width), y[:, None].add(flow[:, 1], alpha=2 / height)])
    return F.grid_sample(planes, grid.permute(1, 2, 3, 0), align_corners=False)


def window_offsets(radius: int, device: torch.device) -> Tensor:
    """x and y of a square window's cells, row by row, (2, (2·radius + 1)²)."""
    return cell_centres(2 * radius + 1, 2 * radius + 1, 1, device)[0].flatten(1) - radius
