"""DOI and ASFF: the encoder that images and flow share, and the modules that fuse the two."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.camera.resample import halve
from surgical_perception.networks.cmmcan.layers import ConvNorm, resize_like

WIDTHS = (16, 32, 64, 96, 128)  # At 1/2 to 1/32.


def doi_channels(grey: Tensor) -> Tensor:
    """Grey (B, 1, H, W) as two channels that ignore the light: local contrast, and detail."""

    def local_mean(x: Tensor) -> Tensor:
        coarse = F.avg_pool2d(halve(halve(x)), 3, stride=1, padding=1, count_include_pad=False)
        return resize_like(coarse, x)

    detail = grey - local_mean(grey)
    contrast = detail * torch.rsqrt(local_mean(detail.square()) + 1e-4)
    centred = 4 * (grey - grey.mean((2, 3), keepdim=True))
    return torch.stack([contrast[:, 0], centred[:, 0]], dim=-1).permute(0, 3, 1, 2)


class Stage(nn.Module):
    """Halves the size, then adds a residual. The first stage's halving is DOI's overlapping embedding."""

    def __init__(self, index: int, modalities: int) -> None:
        super().__init__()
        before, width = (2, *WIDTHS)[index], WIDTHS[index]

        def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> ConvNorm:
            return ConvNorm(inputs, outputs, kernel, stride, groups, modalities)

        if index < 3:
            down = [conv(before, width, 4 if index else 6, 2)]
            residual = [conv(width, width, 3) for _ in range(2 if index else 1)]
        else:
            down = [conv(before, before, 4, 2, before), conv(before, width, 1)]
            residual = [conv(width, width, 5, 1, width), conv(width, 2 * width, 1), conv(2 * width, width, 1)]
        self.down, self.residual = nn.ModuleList(down), nn.ModuleList(residual)

    def forward(self, x: Tensor, modality: int) -> Tensor:
        for layer in self.down:
            x = layer(x, modality)
        x = update = x.relu_()
        for index, layer in enumerate(self.residual):
            update = layer(update.relu_() if index else update, modality)
        return (update + x).relu_()


class Scim(nn.Module):
    """Equations 2 to 6: image and flow features (B, C, H, W) complete, gate and mix each other."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.image, self.flow = (nn.Conv2d(width, width // 2, 1) for _ in range(2))
        self.image_gate, self.flow_gate = (nn.Linear(width // 2, width // 2) for _ in range(2))
        self.mix = ConvNorm(width, width, 1)

    def forward(self, image: Tensor, flow: Tensor) -> Tensor:
        image, flow = self.image(image), self.flow(flow)
        image, flow = image + flow * image, flow + (flow - image)
        image = image * self.image_gate(image.mean((2, 3))).sigmoid()[..., None, None]
        flow = flow * self.flow_gate(flow.mean((2, 3))).sigmoid()[..., None, None]
        return self.mix(torch.cat([image * flow, image + flow], dim=1)).relu_()


class Mfem(nn.Module):
    """Equations 7 to 10: dilated and pooled views of (B, C, H, W), added to it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        thin = width // 4
        self.reduce = nn.Conv2d(width, thin, 1)
        self.dilated = nn.ModuleList(nn.Conv2d(thin, thin, 3, 1, d, d, thin) for d in (1, 2, 4))
        self.join = ConvNorm(5 * thin, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        thin = self.reduce(x).relu_()
        pooled = [F.max_pool2d(thin, 3, 1, 1), thin.mean((2, 3), keepdim=True).expand_as(thin)]
        return x + self.join(torch.cat([conv(thin) for conv in self.dilated] + pooled, dim=1))


class Hfam(nn.Module):
    """Equation 11: the deep guidance, weighted per channel, added to a shallow level's detail."""

    def __init__(self, guide_width: int, width: int) -> None:
        super().__init__()
        self.guide, self.detail = nn.Conv2d(guide_width, width, 1), nn.Conv2d(width, width, 1)
        self.weigh = nn.Sequential(nn.Linear(2 * width, width // 2), nn.ReLU(), nn.Linear(width // 2, width))

    def forward(self, guide: Tensor, fused: Tensor) -> Tensor:
        guide, detail = self.guide(guide), self.detail(fused)
        weights = self.weigh(torch.cat([guide.mean((2, 3)), detail.mean((2, 3))], dim=1)).sigmoid()
        return resize_like(guide * weights[..., None, None], detail) + detail


class Hfe(nn.Module):
    """The image's own features gate the fused ones."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Conv2d(width, width, 1)

    def forward(self, fused: Tensor, image: Tensor) -> Tensor:
        return fused * self.gate(image).sigmoid()
