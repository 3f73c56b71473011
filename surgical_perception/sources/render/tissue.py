"""Where rays meet the anatomy, and the shape of the surface there."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.sources.render.anatomy import APEX, FAR, Anatomy

_ROUNDS, _STEPS_PER_ROUND = 24, 4
_SMALLEST_STEP = 0.006  # Of the distance travelled. The hit is interpolated within it.


def march(anatomy: Anatomy, origins: Tensor, directions: Tensor) -> Tensor:
    """The distance (B, N) from origins (B, 1, 3) along unit directions (B, N, 3) to the first tissue."""
    batch, count = directions.shape[:2]
    ray = torch.arange(batch * count, device=directions.device)
    heading = directions.reshape(-1, 3)
    result = torch.empty(batch * count, device=directions.device)
    travelled, gap, step = (torch.full_like(result, value) for value in (0.05, 1.0, 0.05))
    for _ in range(_ROUNDS):
        scene = ray // count
        start = origins[scene, 0]
        for _ in range(_STEPS_PER_ROUND):
            ahead = travelled + step
            new_gap = anatomy.distances(torch.addcmul(start, heading, ahead[:, None]), scene).amin(0)
            crossed = new_gap <= 0
            travelled = torch.where(crossed, travelled, ahead)
            # After a crossing the next step aims at the interpolated surface.
            secant = step * gap / (gap - new_gap).clamp(min=1e-9)
            forward = torch.maximum(0.9 * new_gap, _SMALLEST_STEP * ahead)
            arrived = crossed & (step <= 1.01 * _SMALLEST_STEP * travelled)
            travelled = torch.where(arrived, travelled + secant, travelled)
            step = torch.where(
                arrived | (step == 0), 0, torch.where(crossed, secant.clamp(max=step / 2), forward)
            )
            gap = torch.where(crossed, gap, new_gap)
        result[ray] = travelled
        flying = ((step > 0) & (travelled < 2 * FAR)).nonzero()[:, 0]
        if not len(flying):
            break
        ray, heading, travelled, gap, step = (x[flying] for x in (ray, heading, travelled, gap, step))
    return result.view(batch, count)


@dataclass(frozen=True)
class Surface:
    layer: Tensor  # (B, N)
    normal: Tensor  # (B, N, 3)
    openness: Tensor  # (B, N, 1): 1 in the open, 0 deep in a crease.


def surface_at(anatomy: Anatomy, points: Tensor) -> Surface:
    batch, count = points.shape[:2]
    flat = points.reshape(-1, 3)
    scene = torch.arange(batch, device=points.device).repeat_interleave(count)
    gaps = anatomy.distances(flat, scene)
    share = torch.softmax(gaps * -250, dim=0)
    # Differences over a whole cell hide the grid's facets.
    cell = 0.018 * (flat[:, 2:] + APEX)
    slopes = [
        (
            share
            * (anatomy.distances(flat + cell * axis, scene) - anatomy.distances(flat - cell * axis, scene))
        )
        for axis in torch.eye(3, device=points.device)
    ]
    normal = F.normalize(torch.stack([slope.sum(0) for slope in slopes], dim=-1), dim=-1)
    clearances = [anatomy.distances(flat + normal * d, scene).amin(0) / d for d in (0.025, 0.11)]
    openness = torch.stack(clearances).clamp(0, 0.85).mean(0) / 0.85
    return Surface(
        share.max(0).indices.view(batch, count), normal.view_as(points), openness.view(batch, count, 1)
    )
