"""Laparoscopic instruments: a shaft, a wrist and two jaws, each a capsule that is ray-cast exactly."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.sources.render.anatomy import Anatomy
from surgical_perception.sources.render.dice import Dice
from surgical_perception.sources.render.tissue import march

_PARTS = 4


@dataclass(frozen=True)
class Instruments:
    starts: Tensor  # (B, capsules, 3)
    ends: Tensor
    radii: Tensor  # (B, capsules, 1); 0 where a scene lacks the instrument.
    finishes: Tensor  # (B, capsules, 4): albedo, and how metallic.

    def intersect(self, origins: Tensor, directions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Distance (B, N), infinite for a miss, with the normal (B, N, 3) and finish (B, N, 4) there."""
        nearest = torch.full_like(directions[..., :1], math.inf)
        centre, part = torch.zeros_like(directions), torch.zeros_like(nearest, dtype=torch.long)
        for index in self.radii.amax(0)[:, 0].nonzero()[:, 0].tolist():
            start, end, radius = (x[:, index, None] for x in (self.starts, self.ends, self.radii))
            distance, foot = _hit_capsule(origins, directions, start, end, radius)
            closer = distance < nearest
            nearest, centre = torch.where(closer, distance, nearest), torch.where(closer, foot, centre)
            part = torch.where(closer, index, part)
        normal = F.normalize(origins + directions * nearest.clamp(max=99) - centre, dim=-1)
        return nearest[..., 0], normal, self.finishes.gather(1, part.expand(-1, -1, 4))


def random_instruments(dice: Dice, anatomy: Anatomy, tan_half_fov: Tensor, share: float) -> Instruments:
    """Up to two instruments, in `share` of the scenes, that reach in from outside the view."""
    present = dice.chance(share, 1)
    pair = [_instrument(dice, anatomy, tan_half_fov[:, None], present & dice.chance(p, 1)) for p in (1, 0.6)]
    return Instruments(*(torch.cat(parts, dim=1) for parts in zip(*pair, strict=True)))


def _instrument(dice: Dice, anatomy: Anatomy, tan_half_fov: Tensor, present: Tensor) -> list[Tensor]:
    aim = F.normalize(F.pad(dice.uniform(-0.55, 0.55, 2) * tan_half_fov, (0, 1), value=1), dim=-1)
    reach = march(anatomy, torch.zeros_like(aim[:, None]), aim[:, None]).clamp(max=1.4)
    tip = aim * reach * dice.uniform(0.72, 0.97, 1)
    side = dice.normal(1.35, 1)  # From below or the sides more often than from above.
    port = torch.cat([side.sin(), side.cos()], dim=-1) * 1.3 * tan_half_fov
    port = F.pad(port, (0, 1), value=1) * tip[:, 2:] * dice.uniform(0.42, 0.8, 1)
    back = F.normalize(port - tip, dim=-1)

    radius = dice.log_uniform(0.028, 0.08, 1) * reach
    jaw_length = radius * dice.uniform(2, 5, 1)
    bent = F.normalize(back + dice.normal(0.35, 3) * dice.chance(0.5, 1), dim=-1)
    hinge = tip + bent * jaw_length
    wrist = hinge + back * radius * dice.uniform(1, 4, 1)
    gape = F.normalize(torch.cross(bent, dice.normal(1, 3), dim=-1), dim=-1)
    gape = gape * jaw_length * dice.uniform(-0.2, 0.45, 1).clamp(min=0)
    jaw_radius = radius * dice.uniform(0.25, 0.6, 1)

    tint = 1 + dice.normal(0.06, _PARTS, 3)
    dark, bright = dice.log_uniform(0.015, 0.2, _PARTS, 1), dice.uniform(0.25, 1, _PARTS, 1)
    is_dark = dice.uniform(0, 1, _PARTS, 1) < torch.tensor([[0.7], [0.25], [0.3], [0.3]], device=dice.device)
    metallic = dice.chance(0.6, _PARTS, 1) * dice.uniform(0.5, 1, _PARTS, 1)
    finishes = torch.cat([torch.where(is_dark, dark, bright) * tint, metallic], dim=-1)
    finishes[:, 3] = finishes[:, 2]
    return [
        torch.stack([wrist + 3 * back, wrist, hinge, hinge], dim=1),
        torch.stack([wrist, hinge, tip + gape, tip - gape], dim=1),
        torch.stack([radius, radius * dice.uniform(0.7, 0.97, 1), jaw_radius, jaw_radius], dim=1)
        * present[..., None],
        finishes,
    ]


def _hit_capsule(
    origins: Tensor, directions: Tensor, start: Tensor, end: Tensor, radius: Tensor
) -> tuple[Tensor, Tensor]:
    """A capsule is a swept sphere: the endless cylinder says which sphere the ray meets first."""
    length = (end - start).norm(dim=-1, keepdim=True)
    axis, offset = (end - start) / length, origins - start
    offset_along, direction_along = offset @ axis.mT, directions @ axis.mT
    a = (1 - direction_along.square()).clamp(min=1e-8)
    b = directions @ offset.mT - direction_along * offset_along
    c = offset @ offset.mT - offset_along.square() - radius.square()
    entry = (-b - (b.square() - a * c).clamp(min=0).sqrt()) / a
    foot = start + axis * torch.minimum((offset_along + entry * direction_along).clamp(min=0), length)

    closest = ((foot - origins) * directions).sum(-1, keepdim=True)
    inside = radius.square() - (origins + closest * directions - foot).square().sum(-1, keepdim=True)
    distance = closest - inside.clamp(min=0).sqrt()
    return torch.where((inside > 0) & (distance > 0.02), distance, math.inf), foot
