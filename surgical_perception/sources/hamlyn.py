"""A rectifiedNN folder of the Hamlyn data set, as Endo-Depth-and-Motion distributes it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.sources.file_pairs import paired_files
from surgical_perception.sources.folder import ImageFiles, list_images
from surgical_perception.sources.frame import METRES_PER_MM, Camera, Frame, Recording
from surgical_perception.sources.images import read_depth_png


class HamlynSource(Recording):
    """Whole images, not the benchmark's crop."""

    rate_hz = 25.0

    @staticmethod
    def lies_in(folder: Path) -> bool:
        return (_unnested(folder) / "image01").is_dir()

    def __init__(self, folder: Path) -> None:
        self._folder = folder = _unnested(folder)
        left, right = list_images(folder / "image01"), folder / "image02"
        self._images = (
            ImageFiles(*paired_files(left, list_images(right))) if right.is_dir() else ImageFiles(left)
        )
        self.frame_count, self.has_truth = self._images.frame_count, (folder / "depth01").is_dir()

    def __iter__(self) -> Iterator[Frame]:
        camera = None
        for frame in self._images:
            camera = camera or self._camera(*frame.image.shape[:2])
            depth_m = None
            if self.has_truth and self.reads_truth:
                depth_file = self._folder / "depth01" / f"{frame.name}.png"
                depth_m = read_depth_png(depth_file, METRES_PER_MM, frame.image.shape[:2])
            yield replace(frame, depth_m=depth_m, camera=camera, is_rectified=True)

    def _camera(self, height: int, width: int) -> Camera:
        intrinsics, extrinsics = self._find("intrinsics.txt"), self._find("extrinsics.txt")
        if not intrinsics:
            return Camera()
        (fx, _, cx, *_), (_, fy, cy, *_), *_ = _matrix(intrinsics, columns=3)
        left = Calibration.pinhole(width, height, fx, fy, cx, cy)
        if not extrinsics:
            return Camera(left, problem="its baseline is in calibration/NN/extrinsics.txt, which is missing")
        # The images are rectified, so of the eyes' pose only the distance is left.
        baseline_m = np.linalg.norm(_matrix(extrinsics, columns=4)[:3, 3]) * METRES_PER_MM
        right = replace(left, P=left.K @ np.column_stack([np.eye(3), [-baseline_m, 0, 0]]))
        try:
            return Camera.of_rig(StereoCalibration(left, right))
        except UserError as error:
            return Camera(left, problem=f"{extrinsics} is unusable: {error}")

    def _find(self, name: str) -> Path | None:
        folder = self._folder.resolve()
        number = re.sub(r"\D", "", folder.name)
        shared = ("calibration", "calibration/calibration")
        places = [folder, *(above / x / number for above in list(folder.parents)[:2] for x in shared)]
        return next((place / name for place in places if (place / name).is_file()), None)


def _unnested(folder: Path) -> Path:
    """Unpacking often gives rectified01/rectified01."""
    inner = folder / folder.resolve().name
    return inner if (inner / "image01").is_dir() else folder


def _matrix(file: Path, columns: int) -> np.ndarray:
    try:
        matrix = np.loadtxt(file, ndmin=2, encoding="utf-8-sig")
        if len(matrix) < 3 or matrix.shape[1] < columns:
            raise ValueError(f"it is {len(matrix)}x{matrix.shape[1]}")
    except ValueError as error:
        raise UserError(f"{file} is not a matrix of three rows ({error}); copy it again") from error
    return matrix
