"""A light stereo network for pairs whose rows line up. docs/models.md has the reasons for its shape.

Disparities are counted from the start of a window of `RANGE_PX`. Planes with several channels are kept
channels-last, in which a CPU's convolutions, and its gathers along a row, are fastest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.camera.field import dilate, erode
from surgical_perception.camera.resample import enlarge, halve
from surgical_perception.networks.cmmcan.layers import ConvNorm, normalise, resize_like

RANGE_PX = 256
START_MULTIPLE_PX = 8
GUESS_STRIDE = 32
_BINS = RANGE_PX // 8
_TILE = 32


class Choice(NamedTuple):
    """Some disparities for each cell, and which of them to take."""

    candidates: Sequence[Tensor]  # (B, 1, h, w) each
    logits: Sequence[Tensor]

    def best(self) -> Tensor:
        best, top = self.candidates[0], self.logits[0]
        for candidate, logit in zip(self.candidates[1:], self.logits[1:], strict=True):
            best = torch.where(logit > top, candidate, best)
            top = top if logit is self.logits[-1] else top.maximum(logit)
        return best


class RowMatch(NamedTuple):
    fine: Choice  # at every pixel
    within_3px: Tensor  # the logit of being visible and that near, at every pixel
    within_1px: Tensor  # likewise, at 1/2
    vertical: Tensor  # what is left of the flow in y, at 1/2
    # For the losses alone:
    bin_logits: Tensor  # (B, h, w, bins) at 1/8, from the largest disparity down
    coarse: Tensor  # at 1/8
    costs: Tensor  # as `bin_logits`, at 1/4
    middle: Choice  # at 1/4


def bin_disparities(bins: Tensor, stride: int) -> Tensor:
    return (RANGE_PX - stride) - bins * stride


def row_costs(left: Tensor, right: Tensor, start_px: Tensor, stride: int) -> Tensor:
    """Each cell times those in its window of the same row: (B, C, h, w) twice to (B, h, w, bins)."""
    batch, channels, height, width = left.shape
    bins, padded = RANGE_PX // stride, width + -width % _TILE
    columns = (
        torch.arange(padded + bins, device=left.device) - (bins - 1) - (start_px // stride).view(-1, 1, 1)
    )
    inside = ((columns >= 0) & (columns < width)).to(right.dtype) / channels
    theirs = _in_rows(right, columns.expand(-1, height, -1)) * inside[..., None]
    ours = F.pad(left.permute(0, 2, 3, 1), (0, 0, 0, padded - width)).unflatten(2, (-1, _TILE))
    products = (ours @ theirs.unfold(2, _TILE + bins, _TILE)).flatten(3)
    # Each cell's window starts one column after its neighbour's.
    return products.unfold(3, bins, _TILE + bins + 1).reshape(batch, height, padded, bins)[:, :, :width]


def _in_rows(planes: Tensor, columns: Tensor) -> Tensor:
    """(B, C, h, w) at these whole columns (B, h, n) of each row, or the nearest: (B, h, n, C)."""
    batch, channels, height, width = planes.shape
    rows = torch.arange(0, batch * height * width, width, device=planes.device).view(batch, height, 1)
    index = (rows + columns.clamp(0, width - 1)).flatten()
    return planes.permute(0, 2, 3, 1).reshape(-1, channels).index_select(0, index).view(*columns.shape, -1)


def _convs(inputs: int, *layers: tuple[int, int]) -> nn.Sequential:
    """Each layer is a width and a kernel. An even kernel halves the size."""
    modules: list[nn.Module] = []
    for width, kernel in layers:
        modules += [ConvNorm(inputs, width, kernel, 2 - kernel % 2), nn.ReLU(inplace=True)]
        inputs = width
    return nn.Sequential(*modules)


def _head(inputs: int, outputs: int, kernel: int) -> nn.Conv2d:
    head = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    nn.init.normal_(head.weight, std=0.01)
    return head


def _doubled(disparity: Tensor, edge_px: float) -> tuple[Tensor, Tensor, Tensor]:
    """At twice the size: the surface, not blended across an edge, and the nearest and farthest around it."""
    disparity = disparity.detach()
    smooth = enlarge(disparity, (2 * disparity.shape[2], 2 * disparity.shape[3]))
    own, nearest, farthest = (
        F.interpolate(x, scale_factor=2) for x in (disparity, dilate(disparity, 3), erode(disparity, 3))
    )
    return torch.where((smooth - own).abs() < edge_px, smooth, own), nearest, farthest


def _planes(x: Tensor) -> Tensor:
    return x.to(torch.float32, memory_format=torch.contiguous_format)


class RowMatcher(nn.Module):
    """`forward(greys, start_px, guess)`: the left images and then the right ones, (2B, 1, H, W) in 0..1.

    Sides are multiples of 32, and `start_px` (B,) of 8. `guess` (B, 1, H/32, W/32) is a rough disparity,
    or NaN. It only settles what the images leave open, as on a chessboard.
    """

    def __init__(self) -> None:
        super().__init__()
        self.filters = ConvNorm(1, 8, 6, 2)
        self.encode4, self.encode8 = _convs(8, (16, 4), (16, 3)), _convs(16, (32, 4), (32, 3))
        self.describe8, self.describe4 = ConvNorm(32, 32, 3), ConvNorm(16, 16, 1)
        self.top_down = nn.Conv2d(32, 16, 1)

        self.down8 = _convs(3 * _BINS + 32, (32, 1), (32, 3))
        self.light = nn.Conv2d(1, 32, 3, padding=1)
        self.down16, self.down32 = _convs(32, (64, 4), (64, 3)), _convs(64, (96, 4))
        self.guessed = nn.Conv2d(_BINS, 96, 1)
        self.down64 = _convs(96, (128, 3), (128, 3), (96, 1))
        self.up32, self.up16, self.up8 = (
            _convs(96, (96, 3), (64, 1)),
            _convs(64, (64, 3), (32, 1)),
            _convs(32, (32, 3)),
        )
        self.wide_bins, self.bins, self.sub_bin = _head(64, _BINS, 1), _head(32, _BINS, 3), _head(32, 1, 1)
        self.log_sharpness = nn.Parameter(torch.tensor([0.7, 1.6, 2.0]))

        self.enter4 = _convs(32, (16, 1), (16, 3))
        self.around4 = _convs(16, (32, 4))
        self.across4 = _convs(32, (32, 3), (16, 1))
        self.leave4, self.head4 = _convs(16, (16, 3)), _head(16, 8, 3)

        self.gate = nn.Conv2d(8, 8, 1)
        self.carry2 = nn.Conv2d(16, 16, 1)
        self.enter2 = ConvNorm(28, 16, 1)
        self.leave2, self.head2 = _convs(16, (16, 3)), _head(16, 16, 3)

    def forward(self, greys: Tensor, start_px: Tensor, guess: Tensor) -> RowMatch:
        batch = len(start_px)
        light = F.avg_pool2d(halve(halve(greys)), 5, 1, 2, count_include_pad=False) + 0.06
        at2 = self.filters(((greys + 0.06) / enlarge(light, greys.shape[2:]) - 1).clamp_(-0.6, 0.6) * 8)
        at2 = at2.contiguous(memory_format=torch.channels_last)
        at4 = self.encode4(at2.relu())
        at8 = self.encode8(at4)
        described8 = normalise(self.describe8(at8))
        described4 = normalise(self.describe4(at4) + resize_like(self.top_down(at8), at4))

        costs8 = row_costs(described8[:batch], described8[batch:], start_px, 8).permute(0, 3, 1, 2)
        costs4 = row_costs(described4[:batch], described4[batch:], start_px, 4)
        finer = F.avg_pool2d(costs4.permute(0, 3, 1, 2), 2)
        bin_logits, coarse, hidden8 = self._search(costs8, finer, at8[:batch], halve(light[:batch]), guess)
        middle, hidden4 = self._choose(coarse, costs4, at4[:batch], hidden8)
        fine = self._refine(middle.best(), start_px, at2[:batch], at2[batch:], hidden4)
        return RowMatch(*fine, bin_logits, coarse, costs4, middle)

    def _search(
        self, costs: Tensor, finer: Tensor, image: Tensor, light: Tensor, guess: Tensor
    ) -> tuple[Tensor, ...]:
        """The whole window at 1/8, with the context of most of the image."""
        bins = torch.arange(_BINS, device=costs.device)
        bump = (1 - (guess - bin_disparities(bins, 8).view(-1, 1, 1)).abs() / 16).clamp(min=0).nan_to_num()
        at8 = self.down8(torch.cat([costs, finer, image], dim=1)) + self.light(light)
        costs = costs + finer[:, 1::2]
        at16 = self.down16(at8)
        at32 = self.down32(at16) + self.guessed(bump)
        at32 = at32 + resize_like(self.down64(F.avg_pool2d(at32, 2, ceil_mode=True)), at32)
        at16 = at16 + resize_like(self.up32(at32), at16)
        hidden = self.up8(at8 + resize_like(self.up16(at16), at8))

        sharpness = self.log_sharpness.exp()
        wide = self.wide_bins(at16) + sharpness[1] * F.avg_pool2d(F.avg_pool2d(costs, 2), 3, 1, 1)
        logits = (
            (self.bins(hidden) + sharpness[0] * costs + resize_like(wide, costs)).permute(0, 2, 3, 1).float()
        )
        # The mean around the peak alone, as one over two surfaces would lie between them.
        around = (logits.max(3, keepdim=True).indices + bins[:3] - 1).clamp(0, _BINS - 1)
        mean = (logits.gather(3, around).softmax(3) * around).sum(3)
        return logits, bin_disparities(mean[:, None], 8) + 2 * self.sub_bin(hidden).float(), hidden

    def _choose(self, coarse: Tensor, costs: Tensor, image: Tensor, hidden8: Tensor) -> tuple[Choice, Tensor]:
        """At 1/4: among the surfaces around, and the row's best match, which finds thin things."""
        last = costs.shape[3] - 1
        lone = bin_disparities(costs.max(3).indices[:, None].float(), 4)
        candidates = torch.cat([*_doubled(coarse, 2), lone], dim=1)
        bins = (last - candidates / 4).permute(0, 2, 3, 1)
        below = bins.floor()
        taps = (below.long()[..., None] + torch.arange(-1, 3, device=costs.device)).clamp(0, last)
        near = costs.gather(3, taps.flatten(3)).view(taps.shape)
        near = torch.lerp(near[..., :3], near[..., 1:], (bins - below)[..., None].to(near.dtype))
        apart = (bins - bins[..., :1]) / 2
        parts = [near.flatten(3), (apart / (1 + apart.abs())).to(near.dtype), image.permute(0, 2, 3, 1)]
        hidden = self.enter4(torch.cat(parts, dim=3).permute(0, 3, 1, 2))
        hidden = self.leave4(hidden + resize_like(self.across4(self.around4(hidden) + hidden8), hidden))
        steps, logits = _planes(self.head4(hidden)).chunk(2, dim=1)
        return Choice((candidates + 2 * steps).split(1, dim=1), (2 * logits).split(1, dim=1)), hidden

    def _refine(
        self, middle: Tensor, start_px: Tensor, left: Tensor, right: Tensor, hidden4: Tensor
    ) -> tuple[Choice, Tensor, Tensor, Tensor]:
        """At 1/2 a last step, and for each of a cell's four pixels the side of an edge that it lies on."""
        own, nearest, farthest = _doubled(middle, 0.7)
        columns = torch.arange(left.shape[3], device=left.device) - start_px.view(-1, 1, 1) / 2
        ours, position = left.permute(0, 2, 3, 1), columns - own[:, 0] / 2
        below = position.floor()
        fraction = (position - below)[..., None].to(left.dtype)
        below = below.long()
        error = torch.lerp(_in_rows(right, below), _in_rows(right, below + 1), fraction) - ours
        others = [
            torch.linalg.vector_norm(_in_rows(right, (columns - x[:, 0] / 2 + 0.5).long()) - ours, dim=3)
            for x in (nearest, farthest)
        ]
        gaps = [((x - own)[:, 0] / 4).tanh().to(others[0].dtype) for x in (nearest, farthest)]
        # The error times a learned gradient of the image is what Lucas and Kanade sum.
        pull = error * self.gate(left).permute(0, 2, 3, 1)
        parts = [pull, error.abs(), ours, torch.stack([*others, *gaps], dim=3).to(pull.dtype)]
        hidden = self.enter2(torch.cat(parts, dim=3).permute(0, 3, 1, 2))
        hidden = self.leave2((hidden + resize_like(self.carry2(hidden4), hidden)).relu_())
        head = _planes(self.head2(hidden)).mul_(2)
        step, vertical, within_1px, stay = head[:, 12:].split(1, dim=1)
        to_nearest, to_farthest, within_3px = F.pixel_shuffle(head[:, :12], 2).split(1, dim=1)
        nearest, farthest, stay = (F.interpolate(x, scale_factor=2) for x in (nearest, farthest, stay + 2))
        choice = Choice([_blended(own + step / 2), nearest, farthest], [stay, to_nearest, to_farthest])
        return choice, within_3px, within_1px, vertical / 2


def _blended(disparity: Tensor) -> Tensor:
    smooth, own = (F.interpolate(disparity, scale_factor=2, mode=mode) for mode in ("bilinear", "nearest"))
    return torch.where((smooth - own).abs() < 0.4, smooth, own)
