"""Anchors as a user gets them, and distances between them."""

from dataclasses import dataclass

import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.errors import UserError

_STEPS = 24  # Finer ones would add up the depth's noise.


@dataclass(frozen=True, eq=False)
class Anchors:
    """A row for each anchor, hidden ones too, in the order of adding. Pixels are the result's image's."""

    ids: np.ndarray  # uint32, never reused
    points: np.ndarray  # Nx2 float32; it may lie outside the image
    visible: np.ndarray  # bool
    scores: np.ndarray  # 0..1; 0 while hidden
    xyz: np.ndarray  # Nx3, metres on the tissue; NaN without a rig
    outlines: np.ndarray  # uint32: the same along an outline, and 0 for a single point
    surface: tuple[Calibration, np.ndarray] | None = None  # the camera, and the tissue's depth

    def distance_mm(self, a: int, b: int, along_surface: bool = False) -> float:
        """Between two ids, or NaN. Along the surface is over the tissue under their line in the image."""
        rows = [self._row(a), self._row(b)]
        path = self.xyz[rows]
        if along_surface and self.surface:
            camera, depth = self.surface
            pixels = np.linspace(self.points[rows[0]], self.points[rows[1]], _STEPS + 1)
            z = np.concatenate([path[:1, 2], depth_at(depth, pixels[1:-1]), path[1:, 2]])
            known = np.flatnonzero(np.isfinite(z))
            if 2 * len(known) < len(z) or np.isnan(path).any():
                return float("nan")
            path = lifted(camera, pixels[known], z[known])
        return 1000 * float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())

    def _row(self, name: int) -> int:
        if name not in self.ids:
            raise UserError(f"there is no anchor {name}; take ids from add_anchors or from anchors.ids")
        return int(np.argmax(self.ids == name))


def depth_at(depth: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """NaN outside the image."""
    size, nearest = np.array(depth.shape[::-1]), pixels.round().astype(int)
    x, y = nearest.clip(0, size - 1).T
    return np.where(((nearest >= 0) & (nearest < size)).all(1), depth[y, x], np.nan)


def lifted(camera: Calibration, pixels: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Rectified pixels (N, 2) at these depths, as metres (N, 3)."""
    rays = (pixels - camera.P[:2, 2]) / camera.P.diagonal()[:2]
    return np.column_stack([rays * z[:, None], z]).astype(np.float32)
