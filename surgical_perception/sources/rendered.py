"""A rendered scene as a source: stereo views with their exact depth and pose, needing no data."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.sources.frame import Camera, Frame, Recording
from surgical_perception.sources.render.dice import Dice, pixel_grid, rotation
from surgical_perception.sources.render.scenes import Scenes
from surgical_perception.sources.render.textures import synthetic_tiles

WORKING_DISTANCE_M = 0.07
BASELINE_M = 0.0042
TAN_HALF_FOV = 0.62  # As a da Vinci Xi's.
SHOWCASE_SEED = 23


class RenderedSource(Recording):
    """The camera swings to and fro, so the frames loop without a cut and each is rendered once.

    With a `rig`, the views are its raw ones, at its size, and the truth is that of the raw left view.
    `reach` scales the swing.
    """

    rate_hz = 25.0
    has_truth = reads_truth = True  # it comes with the image
    _to_and_fro = True

    def __init__(
        self,
        seed: int = SHOWCASE_SEED,
        width: int = 640,
        height: int = 512,
        frame_count: int = 40,
        stereo: bool = False,
        rig: StereoCalibration | None = None,
        reach: float = 1.0,
    ) -> None:
        self.frame_count: int = frame_count
        self.is_stereo, self._reach = stereo, reach
        if rig:
            pixels = np.dstack(np.meshgrid(np.arange(rig.width), np.arange(rig.height)))
            self._rays = [torch.from_numpy(eye.rays(pixels)).float()[None] for eye in (rig.left, rig.right)]
            tan_half_fov = rig.width / 2 / float(rig.left.K[0, 0])
        else:
            tan_half_fov = TAN_HALF_FOV
            rig = StereoCalibration.pinhole(width, height, width / 2 / tan_half_fov, BASELINE_M)
            rays = pixel_grid(height, width)[None] * torch.tensor([width, height]) / (2 * rig.focal_px)
            self._rays = [rays, rays]
        self.rig, self.calibration = rig, rig.left
        self._right_to_left = torch.from_numpy(rig.right_to_left()).float()
        self._right_to_left[:3, 3] /= WORKING_DISTANCE_M
        tiles = synthetic_tiles(seed, 7)
        self._scene = Scenes(Dice(seed, 1), tiles, torch.tensor([tan_half_fov]), instrument_share=1)
        self._rendered: dict[int, tuple[np.ndarray, np.ndarray | None, np.ndarray, np.ndarray]] = {}

    def __iter__(self) -> Iterator[Frame]:
        camera = Camera.of_rig(self.rig) if self.is_stereo else Camera(self.calibration)
        for index in range(self.frame_count):
            place = self._place(index)
            image, right, depth_m, pose = views = self._rendered.get(place) or self._render(place)
            if self._to_and_fro:
                self._rendered[place] = views
            yield Frame(image, index / self.rate_hz, f"{index:06d}", right, depth_m, pose, camera=camera)

    def _place(self, index: int) -> int:
        return min(index, self.frame_count - index) if self._to_and_fro else index

    def _pose_scene(self, place: int) -> Tensor:
        """Moves what moves in the scene, and returns the camera's pose."""
        swing = -self._reach * math.cos(2 * math.pi * place / self.frame_count)
        pose = torch.eye(4)
        pose[:3, :3] = rotation(torch.tensor([0.01, -0.035, 0.02]) * swing)
        pose[:3, 3] = torch.tensor([0.07 * swing, 0.02 * swing**2, 0.04 * swing])
        return pose

    def _render(self, place: int) -> tuple[np.ndarray, np.ndarray | None, np.ndarray, np.ndarray]:
        pose = self._pose_scene(place)
        left = self._scene.render(self._rays[0], pose[None])
        right = None
        if self.is_stereo:
            beside = pose @ self._right_to_left
            right = _to_array(self._scene.render(self._rays[1], beside[None], pose[None]).image)
        pose[:3, 3] *= WORKING_DISTANCE_M
        return (
            _to_array(left.image),
            right,
            (left.depth[0, 0] * WORKING_DISTANCE_M).numpy(),
            pose.double().numpy(),
        )


def _to_array(image: Tensor) -> np.ndarray:
    return (image[0].permute(1, 2, 0) * 255).round().byte().contiguous().numpy()
