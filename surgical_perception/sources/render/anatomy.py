"""Random anatomy as signed distances: a wall and three groups of organs, baked into a grid.

The grid widens with depth, like the view of a camera at the origin looking along z (y is down).
The four layers are interpolated apart and joined afterwards, which keeps creases sharp.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from surgical_perception.sources.render.dice import Dice, rotation, sample_noise, sample_volume

LAYERS = 4
GRID = (64, 56, 56)
APEX = 0.8  # How far behind the origin the grid's edges meet.
NEAR, FAR = -0.25, 6.5
_LOG_NEAR, _LOG_FAR = math.log(NEAR + APEX), math.log(FAR + APEX)
_ABSENT = 9.0


@dataclass(frozen=True)
class Anatomy:
    volume: Tensor  # (1, LAYERS, B·D, H, W): stacked, so that rays of all scenes share one look-up.
    spread: Tensor  # (B,): the tangent of the grid's half angle.

    def distances(self, points: Tensor, scene: Tensor) -> Tensor:
        """Each layer's distance (LAYERS, N) from points (N, 3) of the scenes `scene` (N,)."""
        reach = (points[:, 2] + APEX).clamp(NEAR + APEX, FAR + APEX)
        across = points[:, :2] / (reach * self.spread[scene])[:, None]
        slices = (reach.log() - _LOG_NEAR) * ((GRID[0] - 1) / (_LOG_FAR - _LOG_NEAR)) + scene * GRID[0]
        along = slices * (2 / (self.volume.shape[2] - 1)) - 1
        return sample_volume(self.volume, torch.cat([across, along[:, None]], dim=1)[None], "border")[0]

    def at_rest(self, points: Tensor) -> Tensor:
        """Where the tissue at points (..., 3) lies when nothing moves it. Its texture is fixed to that."""
        return points


def random_anatomy(dice: Dice, tan_half_fov: Tensor, lumen: bool) -> Anatomy:
    spread = torch.full_like(tan_half_fov, 1.3) if lumen else 0.85 * tan_half_fov + 0.15
    reach, y, x = torch.meshgrid(
        torch.linspace(_LOG_NEAR, _LOG_FAR, GRID[0], device=dice.device).exp(),
        torch.linspace(-1, 1, GRID[1], device=dice.device),
        torch.linspace(-1, 1, GRID[2], device=dice.device),
        indexing="ij",
    )
    across = torch.stack([x * reach, y * reach], dim=-1).view(1, -1, 2) * spread[:, None, None]
    points = torch.cat([across, (reach.reshape(1, -1, 1) - APEX).expand(dice.batch, -1, 1)], dim=-1)

    noise = dice.noise_volume(LAYERS)
    coarse = sample_noise(noise, points * dice.log_uniform(1.2, 2.8, 1, 1) + dice.normal(2, 1, 3))
    fine = sample_noise(noise, points * dice.log_uniform(4, 9, 1, 1) + dice.normal(2, 1, 3))
    # Bending space makes planes, ellipsoids and tubes look grown.
    bent = points + coarse[..., :3] * dice.uniform(0.01, 0.06, 1, 1)
    layers = _lumen(dice, bent, coarse) if lumen else _cavity(dice, bent, coarse, tan_half_fov)
    layers = layers + fine * dice.log_uniform(0.002, 0.016, 1, LAYERS)
    # Tissue under tension lies in folds that run one way.
    grain = bent @ rotation(dice.normal(1, 3)) * torch.tensor([8.0, 1.5, 2.5], device=dice.device)
    folds = sample_noise(noise, grain * dice.log_uniform(0.5, 1.3, 1, 1)).abs().clamp(max=1.5)
    layers = layers - folds * dice.uniform(0, 1, 1, LAYERS) ** 2 * (0.025 if lumen else 0.045)
    # No tissue touches the lens, and the far end is closed.
    layers = torch.maximum(layers, (0.22 if lumen else 0.42) - points.norm(dim=-1, keepdim=True))
    layers[..., 0] = torch.minimum(layers[..., 0], FAR - 0.5 - points[..., 2])
    return Anatomy(layers.permute(2, 0, 1).reshape(1, LAYERS, -1, *GRID[1:]).contiguous(), spread)


def _cavity(dice: Dice, points: Tensor, coarse: Tensor, tan_half_fov: Tensor) -> Tensor:
    """Organs on a tilted bed, under the dome of the abdominal wall."""
    # A scope mostly looks forward and down, so the top of the image tends to be further away.
    heading = torch.where(dice.chance(0.85), dice.normal(0.55), dice.uniform(-math.pi, math.pi))
    tilt = dice.uniform(0, 1) ** 1.2 * 0.85
    frame = rotation(torch.stack([-heading.cos(), heading.sin(), 0 * tilt], dim=-1) * tilt[:, None])
    origin = torch.tensor([0.0, 0.0, 1.1], device=dice.device)
    bed = (points - origin) @ frame  # z is below the bed.
    curvature = dice.normal(0.14, 1, 2) + dice.normal(0.1, 1, 1) - 0.01
    height = -bed[..., 2] - (bed[..., :2].square().clamp(max=1.5) * curvature).sum(-1)
    dome = dice.log_uniform(1.5, 3.6, 1) - (points - dice.normal(0.15, 1, 3)).norm(dim=-1)
    wall = _smooth_min(height, dome, dice.uniform(0.03, 0.3, 1))

    bed = torch.cat([bed[..., :2], -height[..., None]], dim=-1)
    extent = (1.25 * tan_half_fov)[:, None, None]
    bowel = dice.chance(0.25, 1)
    layers = [wall]
    for layer in range(1, LAYERS):
        loops = _loops(dice, coarse[..., layer], height)
        organs = torch.where(bowel & dice.chance(0.75, 1), loops, _lobes(dice, bed, extent))
        layers.append(torch.where(dice.chance(0.85, 1), organs, _ABSENT))
    layers[-1] = torch.where(dice.chance(0.22, 1), _retracted(dice, points, extent), layers[-1])
    return torch.stack(layers, dim=-1)


def _retracted(dice: Dice, points: Tensor, extent: Tensor) -> Tensor:
    """Tissue that is held up across the view, clear of the bed: a waisted band, flat or round."""
    centre = torch.cat([dice.normal(0.3, 1, 2) * extent, dice.uniform(0.75, 1.05, 1, 1)], dim=-1)
    local = (points - centre) @ rotation(torch.cat([dice.normal(0.3, 2), dice.normal(0.7, 1)], dim=-1))
    width = dice.log_uniform(0.05, 0.25, 1) + dice.uniform(0, 0.5, 1) * local[..., 1].square().clamp(max=0.6)
    flatness = dice.uniform(0.4, 1, 1)
    return torch.hypot(local[..., 0] * flatness, local[..., 2]) - width * flatness


def _lobes(dice: Dice, bed: Tensor, extent: Tensor, count: int = 4) -> Tensor:
    """Ellipsoids that run together: flat like a liver's lobes, round like a gall bladder, or bands."""
    size = dice.log_uniform(0.13, 0.6, 1, 1) * extent / 0.8
    blend = dice.log_uniform(0.02, 0.15, 1)
    distance = torch.full_like(bed[..., 0], _ABSENT)
    for _ in range(count):
        long, thick = dice.log_uniform(1, 2.8, 1, 1), dice.log_uniform(0.25, 0.9, 1, 1)
        radii = size * dice.uniform(0.6, 1.2, 1, 1) * torch.cat([long, long**0, thick], dim=-1)
        radii = radii.clamp(min=0.05)
        radii[..., 2].clamp_(max=0.27)
        lift = dice.uniform(-0.7, 0.4, 1, 1) * radii[..., 2:]
        centre = torch.cat([dice.uniform(-1, 1, 1, 2) * extent, lift], dim=-1)
        turn = rotation(torch.cat([dice.normal(0.2, 2), dice.uniform(-1.6, 1.6, 1)], dim=-1))
        local = (bed - centre) @ turn / radii
        level = local.norm(dim=-1)
        lobe = level * (level - 1) / (local / radii).norm(dim=-1).clamp(min=1e-6)
        distance = _smooth_min(distance, lobe, blend)
    return distance


def _loops(dice: Dice, noise: Tensor, height: Tensor) -> Tensor:
    """Bowel: a tube that winds along the zero line of a noise field."""
    radius = dice.uniform(0.07, 0.18, 1)
    lift = radius * dice.uniform(-0.5, 0.6, 1)
    return torch.hypot(noise * dice.uniform(0.12, 0.22, 1), height - lift) - radius


def _lumen(dice: Dice, points: Tensor, coarse: Tensor) -> Tensor:
    """A bending tube with ring folds and the odd polyp, seen from off its axis."""
    radius = dice.uniform(0.5, 0.95, 1)
    turn = rotation(dice.normal(1, 3) * dice.log_uniform(0.06, 0.55, 1))
    local = points @ turn
    along = local[..., 2]
    bend = dice.normal(0.045, 1, 2) * along[..., None].square()
    across = local[..., :2] - dice.uniform(-0.35, 0.35, 1, 2) * radius[..., None] - bend
    across = across * dice.uniform(0.85, 1.2, 1, 2)
    phase = (
        along * dice.uniform(4, 12, 1) + dice.uniform(0, 7, 1) + coarse[..., 3] * dice.uniform(0.1, 0.7, 1)
    )
    ridge = (0.5 + 0.5 * phase.cos()) ** dice.uniform(1, 4, 1)
    folds = ridge * dice.uniform(0, 0.3, 1) * (1 + 0.35 * coarse[..., 0])
    taper = 1 - dice.uniform(-0.03, 0.12, 1) * along
    # A colon's three bands of muscle pull it towards a triangle.
    lobes = torch.cos(3 * torch.atan2(across[..., 1], across[..., 0]) + dice.uniform(0, 7, 1))
    wall = radius * (taper - folds + dice.uniform(0, 0.12, 1) * lobes) - across.norm(dim=-1)
    wall = _smooth_min(wall, dice.uniform(2.2, 7, 1) - along, radius)
    polyps = wall + 0.1 * (dice.uniform(1.2, 4, 1) - coarse[..., 1])
    absent = torch.full_like(wall, _ABSENT)
    return torch.stack([wall, polyps, absent, absent], dim=-1)


def _smooth_min(a: Tensor, b: Tensor, width: Tensor) -> Tensor:
    overlap = (width - (a - b).abs()).clamp(min=0)
    return torch.minimum(a, b) - overlap.square() / (4 * width)
