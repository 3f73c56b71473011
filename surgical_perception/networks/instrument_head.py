"""A second head on Surgical-DINO's taps, which marks instruments."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.networks.dinov2 import PATCH_PX, SIZES

TOKEN_CHANNELS, _QUARTER_CHANNELS, _HALF_CHANNELS = 160, 32, 16


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, planes: Tensor) -> Tensor:
        return planes + self.second(F.relu(self.first(planes), inplace=True))


class InstrumentHead(nn.Module):
    """`SurgicalDino.encode`'s taps and their RGB images in 0..1 (B, 3, S, S), to logits (B, 1, S, S).

    The taps say what is an instrument, and the image says where within a patch it ends.
    """

    def __init__(self, size: str) -> None:
        super().__init__()
        encoder = SIZES[size]
        self.from_taps = nn.Linear(len(encoder.taps) * encoder.width, TOKEN_CHANNELS)
        self.at_tokens = _Residual(TOKEN_CHANNELS)
        self.split_tokens = nn.Conv2d(TOKEN_CHANNELS, 4 * _QUARTER_CHANNELS, 1)
        self.image_to_half = nn.Conv2d(3, _HALF_CHANNELS, 4, stride=2, padding=1)
        self.half_to_quarter = nn.Conv2d(_HALF_CHANNELS, _QUARTER_CHANNELS, 4, stride=2, padding=1)
        self.at_quarter = _Residual(_QUARTER_CHANNELS)
        self.quarter_to_half = nn.Conv2d(_QUARTER_CHANNELS, _HALF_CHANNELS, 1)
        self.at_half = nn.Conv2d(_HALF_CHANNELS, _HALF_CHANNELS, 3, padding=1)
        self.to_logits = nn.Conv2d(_HALF_CHANNELS, 4, 1)

    def forward(self, taps: list[Tensor], images: Tensor) -> Tensor:
        return self.outline(self.mix_tokens(taps, images), images)

    def mix_tokens(self, taps: list[Tensor], images: Tensor) -> Tensor:
        """(B, TOKEN_CHANNELS, S/14, S/14)."""
        grid = images.shape[2] // PATCH_PX
        tokens = self.from_taps(torch.cat(taps, dim=-1))[:, 1:]
        return F.relu(self.at_tokens(tokens.unflatten(1, (grid, grid)).permute(0, 3, 1, 2)))

    def outline(self, tokens: Tensor, images: Tensor) -> Tensor:
        planes = F.pixel_shuffle(self.split_tokens(tokens), 2)
        centred = (4 * images - 2).contiguous(memory_format=torch.channels_last)
        half = F.relu(self.image_to_half(centred), inplace=True)
        quarter = self.at_quarter(_added(planes, self.half_to_quarter(half)))
        planes = self.at_half(_added(self.quarter_to_half(quarter), half))
        return F.pixel_shuffle(self.to_logits(F.relu(planes, inplace=True)), 2).float()


def _added(coarse: Tensor, fine: Tensor) -> Tensor:
    coarse = coarse.contiguous(memory_format=torch.channels_last)
    with torch.autocast(coarse.device.type, enabled=False):  # It would enlarge in float32.
        return fine + F.interpolate(coarse, fine.shape[2:], mode="bilinear")
