"""Seeded random numbers and smooth noise, for a batch at a time."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

_POINTS_PER_PIECE = 2000


class Dice:
    """Every draw has the batch as its first axis, followed by `shape`."""

    def __init__(self, seed: int, batch: int, device: torch.device | str = "cpu") -> None:
        self.batch = batch
        self.device = torch.device(device)
        self._generator = torch.Generator(self.device).manual_seed(seed)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        draw = torch.empty(self.batch, *shape, device=self.device)
        return draw.uniform_(low, high, generator=self._generator)

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def normal(self, sigma: float, *shape: int) -> Tensor:
        return torch.empty(self.batch, *shape, device=self.device).normal_(
            0, sigma, generator=self._generator
        )

    def chance(self, probability: float, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < probability

    def index(self, count: int, *shape: int) -> Tensor:
        return torch.randint(count, (self.batch, *shape), generator=self._generator, device=self.device)

    def clouds(self, channels: int, cells: int, height: int, width: int) -> Tensor:
        """Smooth noise of about unit variance, (B, channels, height, width), `cells` bumps across."""
        return F.interpolate(self.normal(1.15, channels, cells, cells), (height, width), mode="bicubic")

    def noise_volume(self, channels: int) -> Tensor:
        """A block of smooth noise of unit variance, 16 bumps across, for `sample_noise`."""
        volume = F.interpolate(self.normal(1, channels, 16, 16, 16), scale_factor=3, mode="trilinear")
        volume = F.avg_pool3d(volume, 3, stride=1)
        return volume / volume.std(dim=(2, 3, 4), keepdim=True)


def step_seed(seed: int, step: int) -> int:
    """Runs with neighbouring seeds share none of these."""
    return seed * 1_000_003 + step


def dice_in_batches(seed: int, count: int, batch: int, device: torch.device) -> Iterator[Dice]:
    """Their batches add up to `count`."""
    for index, done in enumerate(range(0, count, batch)):
        yield Dice(step_seed(seed, index), min(batch, count - done), device)


def sample_noise(volume: Tensor, points: Tensor) -> Tensor:
    """Noise (B, N, channels) at points (B, N, 3), with bumps about one unit apart."""
    return sample_volume(volume, points / 8, "reflection").mT


def sample_volume(volume: Tensor, grid: Tensor, padding: str) -> Tensor:
    """Trilinear samples (B, C, N) of (B, C, D, H, W) at `grid` (B, N, 3), which spans it from -1 to 1."""
    count = grid.shape[1]
    if len(volume) == 1 and not volume.is_cuda and count > _POINTS_PER_PIECE:
        # On a CPU, torch shares only the batch among its threads, and short pieces stay in the cache.
        pieces = F.pad(grid, (0, 0, 0, -count % _POINTS_PER_PIECE)).reshape(-1, _POINTS_PER_PIECE, 3)
        samples = sample_volume(volume.expand(len(pieces), -1, -1, -1, -1), pieces, padding)
        return samples.transpose(0, 1).flatten(1)[None, :, :count]
    return F.grid_sample(volume, grid[:, None, None], padding_mode=padding, align_corners=True)[:, :, 0, 0]


def rotation(axis_angle: Tensor) -> Tensor:
    """Rotation vectors (..., 3) to matrices (..., 3, 3)."""
    angle = (axis_angle.square().sum(-1, keepdim=True) + 1e-18).sqrt()  # Differentiable at zero.
    x, y, z = (axis_angle / angle).unbind(-1)
    zero = torch.zeros_like(x)
    cross = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], dim=-1).unflatten(-1, (3, 3))
    angle = angle[..., None]
    return torch.eye(3, device=x.device) + angle.sin() * cross + (1 - angle.cos()) * cross @ cross


def pixel_grid(height: int, width: int, device: torch.device | str = "cpu") -> Tensor:
    """The pixels' centres (height, width, 2) as x and y, from -1 to 1 across the image."""
    x, y = ((torch.arange(n, device=device) + 0.5) * (2 / n) - 1 for n in (width, height))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1)
