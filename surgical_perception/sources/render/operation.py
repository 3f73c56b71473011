"""What moves in a rendered operation: the scope, the tissue and the instruments.

Each is a function of the phase, and is back at its start when that reaches 1.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.sources.render.anatomy import Anatomy
from surgical_perception.sources.render.breathing import BreathingAnatomy
from surgical_perception.sources.render.dice import Dice, pixel_grid, rotation
from surgical_perception.sources.render.instruments import Instruments
from surgical_perception.sources.render.tissue import march

_TROCAR = 1.8  # The scope turns about a point this far behind its lens.
_FOLLOWING = 0.6  # The instruments make this share of the scope's motion too, which keeps them in view.
_RADII = (0.048, 0.04, 0.018, 0.018)  # of the shaft, the wrist and the jaws
_FINISHES = ((0.05, 0.05, 0.055, 0.0), (0.5, 0.5, 0.52, 0.9), (0.6, 0.6, 0.6, 0.9), (0.6, 0.6, 0.6, 0.9))


class Operation:
    def __init__(self, dice: Dice, anatomy: Anatomy) -> None:
        self._anatomy = anatomy
        self._radii = dice.uniform(0.9, 1.1, 3)[0] * torch.tensor([0.19, 0.13, 0.07])
        self._starts = dice.uniform(0, 2 * math.pi, 4)[0].tolist()
        self._roll = float(dice.uniform(0.08, 0.2))
        aim = F.normalize(F.pad(dice.uniform(-0.35, 0.35, 1, 2), (0, 1), value=1), dim=-1)
        self._centre = (aim * march(anatomy, 0 * aim, aim).clamp(max=1.4))[0, 0]
        self._heading = F.normalize(F.pad(dice.normal(0.8, 2), (0, 1), value=-1), dim=-1)[0]
        self._width = float(dice.uniform(0.25, 0.4))
        rays = F.normalize(F.pad(0.4 * pixel_grid(8, 8).view(1, -1, 2), (0, 1), value=1), dim=-1)
        nearest = (march(anatomy, 0 * aim, rays) * rays[..., 2]).min()
        self._tip_z = float((0.88 * nearest).clamp(0.55, 0.85))

    def scope(self, phase: float, reach: float) -> Tensor:
        """Camera to world (4, 4): once around an ellipse, while it rolls, and goes in and out twice."""
        angle = 2 * math.pi * phase
        around, inward, rolled = angle + self._starts[0], 2 * angle + self._starts[1], angle + self._starts[2]
        place = reach * self._radii * torch.tensor([math.cos(around), math.sin(around), math.sin(inward)])
        turn = [-float(place[1]) / _TROCAR, float(place[0]) / _TROCAR, reach * self._roll * math.sin(rolled)]
        pose = torch.eye(4)
        pose[:3, :3], pose[:3, 3] = rotation(torch.tensor(turn)), place
        return pose

    def tissue(self, phase: float, depth: float) -> BreathingAnatomy:
        """One breath, in which the tissue that moves most moves by `depth`."""
        lift = self._heading * depth * math.sin(math.pi * phase) ** 2
        return BreathingAnatomy(self._anatomy.volume, self._anatomy.spread, self._centre, lift, self._width)

    def instruments(self, phase: float, reach: float, count: int) -> Instruments:
        """The first comes from the right and sweeps over the middle. The second works on the left."""
        angle, start = 2 * math.pi * phase, self._starts[3]
        aims = [
            (0.12 + 0.3 * math.cos(angle), 0.04 + 0.22 * math.cos(angle) + 0.08 * math.sin(angle)),
            (-0.33 + 0.12 * math.sin(2 * angle + start), 0.1 + 0.2 * math.cos(angle + start)),
        ]
        ports = [(0.75, 0.4, 0.6), (-0.8, 0.5, 0.6)]
        joints = torch.stack([self._joints(*pair, angle) for pair in zip(aims, ports, strict=True)])
        in_view = self.scope(phase, _FOLLOWING * reach)
        joints = joints @ in_view[:3, :3].T + in_view[:3, 3]
        present = (torch.arange(2) < count).repeat_interleave(len(_RADII))
        return Instruments(
            joints[:, [0, 1, 2, 2]].view(1, -1, 3),
            joints[:, 1:].reshape(1, -1, 3),
            (torch.tensor(2 * _RADII) * present).view(1, -1, 1),
            torch.tensor([2 * _FINISHES]),
        )

    def _joints(self, aim: tuple[float, float], port: tuple[float, float, float], angle: float) -> Tensor:
        """The shaft's far end, the wrist, the hinge and the jaws' two tips."""
        tip = torch.tensor([*aim, 1]) * self._tip_z
        back = F.normalize(torch.tensor(port) * self._tip_z - tip, dim=0)
        gape = torch.stack([-back[1], back[0], 0 * back[2]]) * (0.04 + 0.025 * math.sin(3 * angle))
        return tip + torch.stack([3 * back, 0.27 * back, 0.15 * back, gape, -gape])
