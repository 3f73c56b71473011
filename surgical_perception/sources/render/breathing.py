"""Anatomy that a breath has lifted."""

from dataclasses import dataclass

import torch
from torch import Tensor

from surgical_perception.sources.render.anatomy import Anatomy

_ROUNDS = 12  # The lift's slope is far below 1, so each round gains about a digit.


@dataclass(frozen=True)
class BreathingAnatomy(Anatomy):
    """The tissue at `centre` has moved by `lift`, and that around it by less, as a Gaussian of `width`."""

    centre: Tensor  # (3,)
    lift: Tensor  # (3,)
    width: float

    def distances(self, points: Tensor, scene: Tensor) -> Tensor:
        return super().distances(self.at_rest(points), scene)

    def at_rest(self, points: Tensor) -> Tensor:
        apart = (points - self.centre).square() @ points.new_full((3, 1), -0.5 / self.width**2)
        return torch.addcmul(points, apart.clamp_(min=-30).exp_(), self.lift, value=-1)

    def lifted(self, resting: Tensor) -> Tensor:
        """The inverse of `at_rest`."""
        points = resting
        for _ in range(_ROUNDS):
            points = points + resting - self.at_rest(points)
        return points
