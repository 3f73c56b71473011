"""An Experiment_N folder of the SERV-CT data set: rectified still pairs, each with its own calibration."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from surgical_perception.camera.calibration import Calibration, frozen_matrix
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.sources.folder import list_images
from surgical_perception.sources.frame import METRES_PER_MM, Camera, Frame, Recording
from surgical_perception.sources.images import read_depth_png, read_image

_STEPS_PER_MM = 256
_NO_REFERENCE = (0, 0, 255)
_OCCLUDED = ((255, 255, 0), (255, 0, 0), (0, 255, 0))


class ServCtSource(Recording):
    rate_hz = 1.0

    @staticmethod
    def lies_in(folder: Path) -> bool:
        return (folder / "Left_rectified").is_dir() and (folder / "Rectified_calibration").is_dir()

    def __init__(self, folder: Path) -> None:
        self._folder, self._files = folder, list_images(folder / "Left_rectified")
        self._truth = folder / "Ground_truth_CT"
        self.frame_count, self.has_truth = len(self._files), self._truth.is_dir()

    def __iter__(self) -> Iterator[Frame]:
        for index, file in enumerate(self._files):
            left, right = read_image(file), read_image(self._folder / "Right_rectified" / file.name)
            camera = Camera.of_rig(self._rig_of(file, *left.shape[:2]))
            frame = Frame(left, index / self.rate_hz, file.stem, right, camera=camera, is_rectified=True)
            yield self._with_truth(frame, file.name) if self.has_truth and self.reads_truth else frame

    def _with_truth(self, frame: Frame, name: str) -> Frame:
        depth_file, colour_file = self._truth / "DepthL" / name, self._truth / "OcclusionL" / name
        depth_m = read_depth_png(depth_file, METRES_PER_MM / _STEPS_PER_MM, frame.image.shape[:2])
        colours = read_image(colour_file)
        if colours.shape != frame.image.shape:
            raise UserError(f"{colour_file} is not of its image's size; copy it again")
        depth_m[(colours == _NO_REFERENCE).all(axis=2)] = np.nan
        occluded = np.any([(colours == colour).all(axis=2) for colour in _OCCLUDED], axis=0)
        return replace(frame, depth_m=depth_m, occluded=occluded)

    def _rig_of(self, image: Path, height: int, width: int) -> StereoCalibration:
        file = self._folder / "Rectified_calibration" / f"{image.stem}.json"
        try:
            fields = json.loads(file.read_bytes())
            return StereoCalibration(*(_eye(name, fields[name], width, height) for name in ("P1", "P2")))
        except OSError as error:
            raise UserError(f"cannot read the calibration {file}: {error.strerror}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{file} has no usable P1 and P2 ({error}); copy it again") from error


def _eye(name: str, matrix: object, width: int, height: int) -> Calibration:
    # OpenCV writes a matrix as an object, with the numbers under "data".
    P_mm = frozen_matrix(name, matrix["data"] if isinstance(matrix, dict) else matrix, (3, 4))
    return Calibration(width, height, P_mm[:, :3], np.zeros(5), np.eye(3), P_mm * [1, 1, 1, METRES_PER_MM])
