"""A rendered scene as a source: stereo views with their exact depth and pose, needing no data."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from surgical_perception.camera.calibration import Calibration
from surgical_perception.sources.frame import Frame, Source
from surgical_perception.sources.render.dice import Dice, pixel_grid, rotation
from surgical_perception.sources.render.scenes import Scenes
from surgical_perception.sources.render.textures import synthetic_tiles

WORKING_DISTANCE_M = 0.07
BASELINE_M = 0.0042
TAN_HALF_FOV = 0.62  # As a da Vinci Xi's.
SHOWCASE_SEED = 23


class RenderedSource(Source):
    """The camera swings to and fro, so the frames loop without a cut and each is rendered once."""

    rate_hz = 25.0

    def __init__(
        self,
        seed: int = SHOWCASE_SEED,
        width: int = 640,
        height: int = 512,
        frame_count: int = 40,
        stereo: bool = False,
    ) -> None:
        self.frame_count: int = frame_count
        focal_px = width / 2 / TAN_HALF_FOV
        self.calibration = Calibration.pinhole(
            width, height, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2
        )
        self._rays = pixel_grid(height, width)[None] * torch.tensor([width, height]) / (2 * focal_px)
        self._stereo = stereo
        tiles = synthetic_tiles(seed, 7)
        self._scene = Scenes(Dice(seed, 1), tiles, torch.tensor([TAN_HALF_FOV]), instrument_share=1)
        self._rendered: dict[int, tuple[np.ndarray, np.ndarray | None, np.ndarray, np.ndarray]] = {}

    def __iter__(self) -> Iterator[Frame]:
        for index in range(self.frame_count):
            place = min(index, self.frame_count - index)
            if place not in self._rendered:
                self._rendered[place] = self._render(-math.cos(2 * math.pi * place / self.frame_count))
            image, right, depth_m, pose = self._rendered[place]
            yield Frame(image, index / self.rate_hz, f"{index:06d}", right, depth_m, pose)

    def _render(self, swing: float) -> tuple[np.ndarray, np.ndarray | None, np.ndarray, np.ndarray]:
        pose = torch.eye(4)
        pose[:3, :3] = rotation(torch.tensor([0.01, -0.035, 0.02]) * swing)
        pose[:3, 3] = torch.tensor([0.07 * swing, 0.02 * swing**2, 0.04 * swing])
        left = self._scene.render(self._rays, pose[None])
        right = None
        if self._stereo:
            beside = pose.clone()
            beside[:3, 3] += pose[:3, 0] * BASELINE_M / WORKING_DISTANCE_M
            right = _to_array(self._scene.render(self._rays, beside[None], pose[None]).image)
        pose[:3, 3] *= WORKING_DISTANCE_M
        return (
            _to_array(left.image),
            right,
            (left.depth[0, 0] * WORKING_DISTANCE_M).numpy(),
            pose.double().numpy(),
        )


def _to_array(image: Tensor) -> np.ndarray:
    return (image[0].permute(1, 2, 0) * 255).round().byte().contiguous().numpy()
