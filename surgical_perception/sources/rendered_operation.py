"""A rendered operation as a source, with the true path of any point of its tissue."""

import re
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.errors import UserError
from surgical_perception.sources.render.breathing import BreathingAnatomy
from surgical_perception.sources.render.dice import Dice
from surgical_perception.sources.render.operation import Operation
from surgical_perception.sources.render.tissue import march
from surgical_perception.sources.rendered import SHOWCASE_SEED, WORKING_DISTANCE_M, RenderedSource

_HIDDEN_SHARE = 0.98  # of the way to a point: what a ray meets before that is in front of it

_KINDS: dict[str, dict[str, Any]] = {
    "breathing": {},
    "still": {"breath_mm": 0, "instruments": 0},
    # Rendering is slow, so this one is short, and its frames are kept.
    "short": {"frame_count": 20, "reach": 0.15, "breath_mm": 1.5, "to_and_fro": True},
}


class TruePoints(NamedTuple):
    pixels: np.ndarray  # Nx2, in the left view
    xyz: np.ndarray  # Nx3, metres in the left camera's frame
    visible: np.ndarray  # in the image, and behind neither an instrument nor other tissue


class RenderedOperation(RenderedSource):
    """The scope goes once around a loop of about 80 mm, times `reach`, while the tissue breathes once.

    With `to_and_fro`, every motion reverses half-way, so that each frame is rendered once and kept.
    """

    def __init__(
        self,
        seed: int = SHOWCASE_SEED,
        width: int = 640,
        height: int = 512,
        frame_count: int = 100,
        stereo: bool = True,
        reach: float = 1.0,
        breath_mm: float = 3.0,
        instruments: int = 2,
        to_and_fro: bool = False,
    ) -> None:
        super().__init__(seed, width, height, frame_count, stereo, reach=reach)
        self._to_and_fro, self._instruments = to_and_fro, instruments
        self._breath = breath_mm / 1000 / WORKING_DISTANCE_M
        self._operation = Operation(Dice(seed + 1, 1), self._scene.anatomy)

    @classmethod
    def named(cls, name: str, stereo: bool) -> "RenderedOperation":
        """From rendered:KIND, or rendered:KIND:SEED."""
        parts = re.fullmatch(rf"rendered:({'|'.join(_KINDS)})(?::([0-9]{{1,9}}))?", name)
        if not parts:
            names = ", ".join(f"rendered:{kind}" for kind in _KINDS)
            raise UserError(f"there is no scene {name}; give one of {names}, and :SEED after it for another")
        return cls(int(parts[2] or SHOWCASE_SEED), stereo=stereo, **_KINDS[parts[1]])

    def pin(self, index: int, pixels: np.ndarray) -> Tensor:
        """The tissue under Nx2 pixels of a frame, also behind an instrument, for `locate`."""
        pose, tissue = self._stage(self._place(index))
        rays = F.pad(torch.from_numpy(self.calibration.rays(np.asarray(pixels, float))), (0, 1), value=1)
        origin, directions = pose[None, None, :3, 3], F.normalize(rays.float() @ pose[:3, :3].T)[None]
        return tissue.at_rest(origin + directions * march(tissue, origin, directions)[..., None])[0]

    def locate(self, index: int, pins: Tensor) -> TruePoints:
        """Where that tissue is in any frame."""
        pose, tissue = self._stage(self._place(index))
        origin, offsets = pose[None, None, :3, 3], tissue.lifted(pins) - pose[:3, 3]
        directions = F.normalize(offsets)[None]
        to_steel = self._scene.instruments.intersect(origin, directions)[0]
        to_first_hit = torch.minimum(to_steel, march(tissue, origin, directions))[0]
        is_first = to_first_hit > _HIDDEN_SHARE * offsets.norm(dim=1)
        xyz = (offsets @ pose[:3, :3]).double().numpy() * WORKING_DISTANCE_M
        pixels = xyz @ self.calibration.K[:2].T / xyz[:, 2:]
        inside = ((pixels > -0.5) & (pixels < np.array([self.rig.width, self.rig.height]) - 0.5)).all(1)
        return TruePoints(pixels, xyz, inside & is_first.numpy())

    def _pose_scene(self, place: int) -> Tensor:
        return self._stage(place)[0]

    def _stage(self, place: int) -> tuple[Tensor, BreathingAnatomy]:
        phase = place / self.frame_count
        self._scene.anatomy = tissue = self._operation.tissue(phase, self._breath)
        self._scene.instruments = self._operation.instruments(phase, self._reach, self._instruments)
        return self._operation.scope(phase, self._reach), tissue
