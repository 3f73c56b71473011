"""From what a file states to cameras and rigs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.calibration_files import unstated
from surgical_perception.camera.calibration_files.record import Eye, Record, Size, lens_model
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError

_ADD_SIZE = "add image_width and image_height"


@dataclass(frozen=True)
class CalibrationFile:
    """The methods' `size` is that of one eye's frames. It counts only where the file states none."""

    path: Path
    record: Record
    other_eye_problem: str | None = None  # why the other file of a pair cannot be read
    names_right_eye: bool = False  # `path` is the right one of two files

    @property
    def is_stereo(self) -> bool:
        return bool(self.record.right or self.other_eye_problem)

    @property
    def size(self) -> Size | None:
        return self.record.left.size

    def rig(self, size: Size | None = None) -> StereoCalibration:
        if self.other_eye_problem:
            raise UserError(self.other_eye_problem)
        record = self.record
        with naming(self.path):
            if record.right is None:
                raise UserError(
                    "it describes one camera, and stereo needs two; put the other eye's file beside it, "
                    "with left and right in their names"
                )
            if record.pose is None and record.right.P is None:
                raise UserError(
                    "it lacks R and T, from the left camera to the right; save K1 D1 K2 D2 R T in one file, "
                    "or put extrinsics.yml beside intrinsics.yml"
                )
            left, right = self._cameras([record.left, record.right], size)
            if record.pose is None:
                return StereoCalibration(left, right)
            R, T = record.pose
            return StereoCalibration.from_extrinsics(left, right, R, T * (self._metres_per_unit() or 1))

    def left(self, size: Size | None = None) -> Calibration:
        """The rig's left camera, or the only one. If `path` is the right eye's own file, it is that eye."""
        record = self.record
        if record.pose is not None:
            return self.rig(size).left
        if not self.names_right_eye:
            with suppress(UserError):  # An eye that has its own rectification is of use without the other.
                return self.rig(size).left
        eye = record.right if self.names_right_eye and record.right else record.left
        with naming(self.path):
            return self._cameras([eye], size)[0]

    def _cameras(self, eyes: list[Eye], size: Size | None) -> list[Calibration]:
        if gaps := list(self._gaps(eyes, size)):
            raise UserError("; and ".join(gaps))
        return [_camera(eye, eye.size or size or (0, 0), self._metres_per_unit() or 1) for eye in eyes]

    def _gaps(self, eyes: list[Eye], size: Size | None) -> Iterator[str]:
        """What the file must still state. All is named at once, so that one edit mends it."""
        if not all(eye.size for eye in eyes):
            if size is None:
                yield f"it does not say what image size it is for: {_ADD_SIZE}"
            elif not unstated.fits(size, [eye.K for eye in eyes]):
                cx, cy = eyes[0].K[:2, 2]
                yield (
                    f"it states no image size, and its principal point ({cx:.0f}, {cy:.0f}) is far from the "
                    f"centre of {size[0]}x{size[1]} frames: {_ADD_SIZE}, as they were when calibrating"
                )
        if len(eyes) == 2 and self._metres_per_unit() is None:
            yield (
                f"its baseline is {self._baseline():.4g} in an unknown unit: add 'units: mm' (or cm, or m, "
                "or '3 mm' if it counts chessboard squares of 3 mm)"
            )
        if any(len(eye.D) == 4 and eye.D.any() and not eye.distortion_model for eye in eyes):
            yield "4 coefficients fit two lenses: add 'distortion_model: plumb_bob' (or equidistant)"

    def _baseline(self) -> float:
        """In the file's unit."""
        if self.record.pose is not None:
            return float(np.linalg.norm(self.record.pose[1]))
        P = self.record.right.P if self.record.right else None
        return float(abs(P[0, 3] / P[0, 0])) if P is not None and P[0, 0] else 0.0

    def _metres_per_unit(self) -> float | None:
        return self.record.metres_per_unit or unstated.metres_per_unit(self._baseline())


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot read the calibration {path}: {error.strerror or error}") from error
    except UserError as error:
        raise type(error)(f"{path} is not a usable calibration: {error}") from error


def _camera(eye: Eye, size: Size, metres_per_unit: float) -> Calibration:
    R = np.eye(3) if eye.R is None else eye.R
    P = eye.K @ np.eye(3, 4) if eye.P is None else eye.P * [1, 1, 1, metres_per_unit]
    return Calibration(*size, eye.K, eye.D, R, P, lens_model(eye.distortion_model, eye.D))
