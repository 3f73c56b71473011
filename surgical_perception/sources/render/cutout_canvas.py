"""Flat shapes that are shaded as solids: what instrument cutouts are painted with.

Every plane is (B, 1, H, W), every number (B, 1, 1, 1), and lengths are in radii of the shaft.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

Length = Tensor | float


@dataclass(frozen=True)
class Axes:
    """Each pixel's place on a part. `along` grows away from the tip."""

    along: Tensor
    across: Tensor

    def joint(self, at: Length, angle: Tensor) -> "Axes":
        """The axes of a part that is hinged on this one."""
        along = self.along - at
        cos, sin = angle.cos(), angle.sin()
        return Axes(along * cos + self.across * sin, self.across * cos - along * sin)

    def moved(self, along: Length, across: Length = 0.0) -> "Axes":
        return Axes(self.along - along, self.across - across)


@dataclass(frozen=True)
class Shape:
    inside: Tensor  # The distance to the outline; negative outside.
    slope: Tensor  # The sine of the surface's tilt, -1 to 1.

    def without(self, hole: "Shape", where: Tensor) -> "Shape":
        return Shape(torch.where(where, torch.minimum(self.inside, -hole.inside), self.inside), self.slope)

    def within(self, other: "Shape") -> "Shape":
        return Shape(torch.minimum(self.inside, other.inside), self.slope)


def rod(axes: Axes, start: Length, end: Length, radius: Length, bulge: Length = 1.0) -> Shape:
    """A cylinder seen from behind, so that its ends `bulge` towards the tip."""
    slope = (axes.across / radius).clamp(-1, 1)
    along = axes.along + bulge * radius * (1 - slope.square()).sqrt()
    return Shape(torch.minimum(radius - axes.across.abs(), torch.minimum(along - start, end - along)), slope)


def plate(axes: Axes, start: Length, end: Length, radius: Length) -> Shape:
    """Flat, with round ends and a bevel. With `start` at `end` it is a disc."""
    beyond = (start - axes.along).clamp(min=0) + (axes.along - end).clamp(min=0)
    distance = torch.hypot(beyond, axes.across)
    return Shape(radius - distance, (distance / radius).clamp(max=1) ** 4 * axes.across.sign())


class Canvas:
    """A finish (B, 4, 1, 1) is a colour, and how metallic it is."""

    def __init__(self, pixels_per_radius: Tensor) -> None:
        self._sharpness = pixels_per_radius
        self.cover = torch.zeros_like(pixels_per_radius)
        self.slope = torch.zeros_like(pixels_per_radius)
        self.finish = self.cover.repeat(1, 4, 1, 1)

    def paint(self, shape: Shape, finish: Tensor, where: Tensor, tilt: Length = 0.0) -> None:
        cover = (shape.inside * self._sharpness + 0.5).clamp(0, 1) * where
        # A dark seam sets each part off from the one beneath it.
        seam = (1 - (shape.inside / 0.09).abs()).clamp(min=0) * where * self.cover
        beneath = torch.where(self.cover > 0, self.finish, finish)
        self.finish = torch.lerp(beneath, finish, cover)
        self.finish[:, :3] *= 1 - 0.55 * seam
        self.slope = torch.lerp(self.slope, (shape.slope + tilt).clamp(-1, 1), cover)
        self.cover = torch.maximum(self.cover, cover)

    def stain(self, colour: Tensor, amount: Tensor) -> None:
        """Print, blood or char, which is not metallic and leaves the outline as it is."""
        self.finish = torch.lerp(self.finish, F.pad(colour, (0, 0, 0, 0, 0, 1)), amount)
