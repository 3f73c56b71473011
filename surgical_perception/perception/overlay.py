"""Finds burnt-in text and graphics: sharp edges that stay exactly in place while the scene changes."""

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.field import dilate
from surgical_perception.camera.resample import halve

_SHARP = 0.12


def burnt_in(views: Tensor) -> Tensor:
    """Two views (2, C, H, W) to 1 on and around overlays (1, 1, H/2, W/2)."""
    a, b = views[:1], views[1:]
    across, down = (F.pad(a.diff(dim=3), (0, 1)), F.pad(a.diff(dim=2), (0, 0, 0, 1)))
    edges = torch.maximum(across.abs(), down.abs()).amax(1, keepdim=True)
    change = (a - b).abs().amax(1, keepdim=True)
    # The scene changes around a glyph, so it is enough that the glyph's own pixels do not.
    frozen = (edges > _SHARP) & (change < 0.04 * edges)
    # In a scene that stands still, tissue is frozen too.
    textured = edges > 0.02
    moving = (textured & (change > 0.3 * edges)).sum() > 0.5 * textured.sum()
    density = F.avg_pool2d(halve(frozen.float()), 3, stride=1, padding=1)
    return dilate(((density > 0.1) & moving).float(), 5)
