"""True depth and pose, between a camera's raw view and its rectified one.

Rectifying turns the camera about its centre. So a point keeps its ray, but not its z: remapping the depth
image alone would be wrong. Here each pixel fetches the point on its ray and turns it, which leaves no holes.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from surgical_perception.camera.calibration import Calibration, Matrix
from surgical_perception.camera.lens import rectification_map
from surgical_perception.messages.fields import output_camera
from surgical_perception.sources.frame import Frame

Depth = NDArray[np.float32]
_Lookup = tuple[NDArray[np.int16], Depth]  # for each pixel: where it fetches, and its z over the z there


class Truth(NamedTuple):
    """In the rectified left camera, where the estimates are too."""

    camera: Calibration | None
    depth_m: Depth | None
    pose: Matrix | None


def rectified_truth(frame: Frame) -> Truth:
    if not (camera := frame.calibration):
        return Truth(None, frame.depth_m, frame.pose)
    return Truth(
        output_camera(camera),
        None if frame.depth_m is None else rectified_depth(frame.depth_m, camera),
        None if frame.pose is None else _turned(frame.pose, camera.R.T),
    )


def rectified_depth(depth_m: Depth, camera: Calibration) -> Depth:
    return depth_m if camera == camera.rectified() else _fetch(depth_m, *_rectifying(camera))


def raw_depth(depth_m: Depth, camera: Calibration) -> Depth:
    return depth_m if camera == camera.rectified() else _fetch(depth_m, *_unrectifying(camera))


def raw_pose(pose: Matrix, camera: Calibration) -> Matrix:
    return _turned(pose, camera.R)


def _turned(pose: Matrix, rotation: Matrix) -> Matrix:
    return np.column_stack([pose[:, :3] @ rotation, pose[:, 3]])


def _fetch(depth_m: Depth, pixels: NDArray[np.int16], z_ratio: Depth) -> Depth:
    # The nearest, as a blend across an edge would be a point that does not exist.
    fetched = cv2.remap(depth_m, pixels, None, cv2.INTER_NEAREST, borderValue=(np.nan,))
    return np.multiply(fetched, z_ratio, dtype=np.float32)


@lru_cache(maxsize=1)
def _rectifying(camera: Calibration) -> _Lookup:
    grid, pixels = _pixel_grid(camera), rectification_map(camera)
    to_ray_z = np.linalg.inv(camera.P[:, :3] @ camera.R)[2]
    return _lookup(grid if pixels is None else pixels, grid @ to_ray_z[:2] + to_ray_z[2])


@lru_cache(maxsize=1)
def _unrectifying(camera: Calibration) -> _Lookup:
    projection = camera.P[:, :3] @ camera.R
    projected = camera.rays(_pixel_grid(camera)) @ projection[:, :2].T + projection[:, 2]
    return _lookup(projected[..., :2] / projected[..., 2:], projected[..., 2])


def _lookup(pixels: np.ndarray, z_there: np.ndarray) -> _Lookup:
    return np.rint(pixels.clip(-1, 30000)).astype(np.int16), (1 / z_there).astype(np.float32)


def _pixel_grid(camera: Calibration) -> np.ndarray:
    return np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)))
