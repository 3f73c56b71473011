"""Finds burnt-in text and graphics."""

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.field import dilate, erode
from surgical_perception.camera.resample import halve

_SHARP = 0.12


def burnt_in(views: Tensor) -> Tensor:
    """Sharp edges that stay in place while the scene changes: two views (2, C, H, W) to (1, 1, H/2, W/2)."""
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


def panels(colour: Tensor) -> Tensor:
    """Grey menus with their text, (B, 3, h, w) to (B, 1, h, w): nothing that a lamp lights is so even."""
    top, bottom = colour.amax(1, keepdim=True), colour.amin(1, keepdim=True)
    grey = (top - bottom < 0.05) & (top > 0.13) & (top < 0.9)
    even = F.pad(top.diff(dim=3).abs() < 0.6 / 255, (0, 1)) & grey
    # A long level stretch of a row. Its text lies between two of these.
    run, gap = (2 * round(share * colour.shape[3]) + 1 for share in (0.06, 0.04))
    level = dilate(erode(even.float(), (1, run)), (1, run))
    # Where much is even, it is a drawn scene or thick smoke.
    return erode(dilate(level, gap), gap - 2) * (level.mean((2, 3), keepdim=True) < 0.3)


def on_the_screen(left: Tensor, right: Tensor) -> Tensor:
    """What is drawn at the same place over both raw eyes: greys (1, 1, H, W) to (1, 1, H/2, W/2).

    It has a parallax like anything else, and so would get a depth.
    """
    change = (left - right).abs()
    edges = F.pad(left.diff(dim=3).abs(), (0, 1))
    # Both sides of a sharp edge are the same in both eyes, which lit tissue at that depth never quite is.
    is_same = torch.maximum(change, F.pad(change[..., 1:], (0, 1))) < 0.06 * edges
    strokes = F.avg_pool2d(halve((is_same & (edges > _SHARP)).float()), (3, 7), 1, (1, 3))
    lettering = (strokes > 0.07).float()
    panel = dilate(lettering, (15, 41)) * (halve(change) < 1 / 255)
    return torch.maximum(dilate(lettering, 3), dilate(erode(panel, (3, 5)), (5, 7)))
