"""OFR: refines a flow field by local correlation, and doubles its resolution along image edges."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.networks.cmmcan.layers import cell_centres, conv_stack, look_up, window_offsets

_TILE = 4


class Level(NamedTuple):
    flow: Tensor  # (B, 2, h, w), in the input's pixels
    logits: Tensor  # (B, 2, h, w): visible and within 1 px, and within 3 px
    hidden: Tensor


def correlate(a: Tensor, b: Tensor, radius: int) -> Tensor:
    """Each cell of `a` times the window around it in `b`: (B, C, H, W) twice to (B, H, W, window).

    Matrix products over small tiles are three times faster than a product per offset.
    """
    side, reach = 2 * radius + 1, _TILE + 2 * radius
    tiles = a.permute(0, 2, 3, 1).unflatten(1, (-1, _TILE)).unflatten(3, (-1, _TILE)).transpose(2, 3)
    padded = F.pad(b.permute(0, 2, 3, 1), (0, 0, radius, radius, radius, radius))
    halos = padded.unfold(1, reach, _TILE).unfold(2, reach, _TILE).permute(0, 1, 2, 4, 5, 3)
    products = tiles.flatten(3, 4) @ halos.flatten(3, 4).mT
    products = products.unflatten(4, (reach, reach)).unflatten(3, (_TILE, _TILE))
    rows = torch.stack([products[:, :, :, y, :, y : y + side] for y in range(_TILE)], dim=2)
    cells = torch.stack([rows[:, :, :, :, x, :, x : x + side] for x in range(_TILE)], dim=4)
    return cells.reshape(len(a), *a.shape[2:], side * side)


class Ofr(nn.Module):
    def __init__(self, stride: int, radius: int, context_width: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.stride, self.radius = stride, radius
        self.log_sharpness = nn.Parameter(torch.tensor(2.0))
        self.decode = conv_stack((2 * radius + 1) ** 2 + 7 + context_width, *widths)
        self.head = nn.Conv2d(widths[-1], 5, 3, padding=1)
        nn.init.normal_(self.head.weight, std=0.005)

    def forward(
        self, flow: Tensor, logits: Tensor, a: Tensor, b: Tensor, context: Tensor, rig: Tensor | None
    ) -> Level:
        """`a` and `b` are descriptors, and `rig` (B, 1, 1, 1) is 1 for a rectified stereo pair."""
        height, width = a.shape[2:]
        warped = look_up(
            b.to(torch.float32, memory_format=torch.contiguous_format), flow.detach() / self.stride
        )
        # A blend of descriptors has zero mean still, but is shorter.
        warped = (warped * torch.rsqrt(warped.square().mean(1, keepdim=True) + 1e-5)).to(a.dtype)
        cosine = correlate(a, warped, self.radius) / a.shape[1]
        # A softmax, spelt out: torch's is slow over so few values, and cosines cannot overflow.
        weights = (cosine.float() * self.log_sharpness.exp()).exp()
        with torch.autocast(a.device.type, enabled=False):
            moments = (
                F.pad(window_offsets(self.radius, a.device), (0, 0, 0, 1), value=1) @ weights.flatten(1, 2).mT
            )
        peak = (moments[:, :2] / moments[:, 2:]).unflatten(2, (height, width))
        smooth = F.avg_pool2d(flow.detach(), 3, 1, 1, count_include_pad=False)
        roughness = ((flow.detach() - smooth) / self.stride).clamp(-2, 2)
        is_rig = torch.zeros_like(flow[:, :1]) if rig is None else rig.expand(-1, 1, height, width)
        hints = torch.cat([peak, roughness, logits.sigmoid(), is_rig], dim=1)
        parts = [cosine, hints.permute(0, 2, 3, 1).to(a.dtype), context.permute(0, 2, 3, 1)]
        hidden = self.decode(torch.cat(parts, dim=-1).permute(0, 3, 1, 2))
        residual, gate, logits = self.head(hidden).float().contiguous().split([2, 1, 2], dim=1)
        return Level(flow + self.stride * (residual + gate.sigmoid() * peak), 2 * logits, hidden)


class EdgeUpsampling(nn.Module):
    """Each new cell is a learned mean of the nine old ones around it. It starts as bilinear."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weigh = nn.Conv2d(width, 9 * 4, 1)
        line = torch.tensor([[0.25, 0.0], [0.75, 0.75], [0.0, 0.25]]) + 0.01
        nn.init.zeros_(self.weigh.weight)
        self.weigh.bias = nn.Parameter(torch.einsum("ya,xb->yxab", line, line).log().flatten())

    def forward(self, flow: Tensor, features: Tensor) -> Tensor:
        height, width = flow.shape[2:]
        # As a product, the convolution gives planes, which is the layout that the sums are fast in.
        kernel, bias = self.weigh.weight.flatten(1), cast(Tensor, self.weigh.bias)[:, None]
        logits = torch.baddbmm(bias, kernel.expand(len(flow), -1, -1), features.flatten(2))
        weights = logits.float().view(-1, 9, 1, 4, height, width).softmax(1)
        padded = F.pad(flow, (1, 1, 1, 1), mode="replicate")[:, :, None]
        around = [padded[..., y : y + height, x : x + width] for y in range(3) for x in range(3)]
        mean = weights[:, 0] * around[0]
        for index in range(1, 9):
            mean.addcmul_(weights[:, index], around[index])
        return F.pixel_shuffle(mean.flatten(1, 2), 2)


def vertical_plane(flow: Tensor, confidence: Tensor) -> Tensor:
    """The plane (B, 1, h, w) that best fits the vertical flow: a rig's offset, roll and unequal zoom."""
    position = cell_centres(flow.shape[2], flow.shape[3], 1 / flow.shape[3], flow.device)
    vertical, weights = flow[:, 1:], confidence.square() + 1e-8

    def fit(weights: Tensor) -> Tensor:
        weights = weights / weights.sum((2, 3), keepdim=True)
        means = (weights * torch.cat([position.expand_as(flow), vertical], dim=1)).sum((2, 3), keepdim=True)
        x, y, v = position[:, :1] - means[:, :1], position[:, 1:] - means[:, 1:2], vertical - means[:, 2:]
        moments = (weights * torch.cat([x * x, y * y, x * y, x * v, y * v], dim=1)).sum((2, 3), keepdim=True)
        xx, yy, xy, xv, yv = moments.split(1, dim=1)
        xx, yy = xx + 1e-4, yy + 1e-4
        return means[:, 2:] + (x * (xv * yy - yv * xy) + y * (yv * xx - xv * xy)) / (xx * yy - xy * xy)

    return fit(weights / (1 + (vertical - fit(weights)).square()))
