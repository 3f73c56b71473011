"""One camera's calibration, in the terms of sensor_msgs/CameraInfo."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from surgical_perception.camera.limits import MAX_SIDE_PX
from surgical_perception.errors import UserError

Matrix = NDArray[np.float64]

# OpenCV's shorter forms leave out trailing zeros.
COEFFICIENT_COUNTS = {"plumb_bob": (4, 5), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}
YAML_MATRICES = {
    "K": "camera_matrix",
    "D": "distortion_coefficients",
    "R": "rectification_matrix",
    "P": "projection_matrix",
}


@dataclass(frozen=True, eq=False)
class Calibration:
    """K and D describe the raw image; R and P the rectified one, which has the same size."""

    width: int
    height: int
    K: Matrix
    D: Matrix
    R: Matrix
    P: Matrix
    distortion_model: str = "plumb_bob"
    own_rectification: bool = False  # whether this package chose R and P; it takes no part in equality

    def __post_init__(self) -> None:
        for name in ("width", "height"):
            side = getattr(self, name)
            if isinstance(side, bool) or not isinstance(side, Integral) or not 0 < int(side) <= MAX_SIDE_PX:
                raise UserError(
                    f"the image {name} must be a whole number above 0 and at most {MAX_SIDE_PX}, not {side!r}"
                )
            object.__setattr__(self, name, int(side))
        for name, shape in (("K", (3, 3)), ("D", (-1,)), ("R", (3, 3)), ("P", (3, 4))):
            object.__setattr__(self, name, frozen_matrix(name, getattr(self, name), shape))
        _check_intrinsics("K", self.K)
        _check_intrinsics("P", self.P[:, :3])
        if not np.allclose(self.R @ self.R.T, np.eye(3), atol=1e-2) or np.linalg.det(self.R) < 0:
            raise UserError(f"{_label('R')} must be a rotation, not {self.R.ravel().tolist()}")
        _check_distortion(self.distortion_model, self.D)

    @classmethod
    def pinhole(cls, width: int, height: int, fx: float, fy: float, cx: float, cy: float) -> Calibration:
        K = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], dtype=np.float64)
        return cls(width, height, K, np.zeros(5), np.eye(3), K @ np.eye(3, 4))

    @classmethod
    def load(cls, path: str | Path, size: tuple[int, int] | None = None) -> Calibration:
        """One camera's file, or a rig's left camera. `size` is for a file that states none."""
        from surgical_perception.camera.calibration_files import read_calibration  # which builds on this

        return read_calibration(path).left(size)

    @property
    def raw_to_rectified(self) -> Matrix:
        """3x3, with x_rectified = raw_to_rectified @ x_raw for points in the two cameras' frames."""
        return self.R

    def rectified(self) -> Calibration:
        """The pinhole camera of the rectified image."""
        return replace(self, K=self.P[:, :3], D=np.zeros(5), R=np.eye(3), distortion_model="plumb_bob")

    def rays(self, pixels: np.ndarray) -> Matrix:
        """Raw pixels (..., 2) to x/z and y/z in the raw camera's frame."""
        points = np.array(pixels, np.float64).reshape(-1, 1, 2)
        if self.distortion_model == "equidistant":
            return cv2.fisheye.undistortPoints(points, self.K, self.D).astype(float).reshape(pixels.shape)
        # The default of 5 iterations leaves tenths of a pixel in the corners.
        ideal = cv2.undistortImagePoints(points, self.K, self.D, None, (cv2.TERM_CRITERIA_COUNT, 20, 0))
        return (ideal.reshape(pixels.shape) - self.K[:2, 2]) / self.K.diagonal()[:2]

    def cropped(self, x_offset: int, y_offset: int, width: int, height: int) -> Calibration:
        """The camera of a region of interest (REP 104). Crop first, then bin."""
        if min(x_offset, y_offset) < 0 or x_offset + width > self.width or y_offset + height > self.height:
            raise UserError(
                f"the region of interest {width}x{height} at ({x_offset}, {y_offset}) "
                f"lies outside the calibrated {self.width}x{self.height}"
            )
        return self._with_pixels(width, height, np.array([[1, 0, -x_offset], [0, 1, -y_offset], [0, 0, 1]]))

    def binned(self, x: int, y: int) -> Calibration:
        """The camera whose pixels each merge x by y of these (REP 104)."""
        # The shift keeps pixel centres at whole coordinates.
        scaling = np.array([[1 / x, 0, (1 / x - 1) / 2], [0, 1 / y, (1 / y - 1) / 2], [0, 0, 1]])
        return self._with_pixels(self.width // x, self.height // y, scaling)

    def _with_pixels(self, width: int, height: int, old_to_new: Matrix) -> Calibration:
        return replace(self, width=width, height=height, K=old_to_new @ self.K, P=old_to_new @ self.P)

    def _values(self) -> tuple[object, ...]:
        matrices = (tuple(matrix.ravel().tolist()) for matrix in (self.K, self.D, self.R, self.P))
        return (self.width, self.height, self.distortion_model, *matrices)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Calibration) and self._values() == other._values())

    def __hash__(self) -> int:
        return hash(self._values())


def _label(name: str) -> str:
    return f"{name} ({YAML_MATRICES[name]})" if name in YAML_MATRICES else name


def frozen_matrix(name: str, values: Any, shape: tuple[int, ...]) -> Matrix:
    try:
        matrix = np.array(values, dtype=np.float64).reshape(shape)
    except (TypeError, ValueError, OverflowError) as error:
        count = int(np.prod(shape))
        wanted = {-1: "a list of numbers", 1: "a number"}.get(count, f"{count} numbers")
        raise UserError(f"{_label(name)} must be {wanted}, not {_one_line(values)}") from error
    if not (np.abs(matrix) < 1e15).all():  # Larger ones overflow in products.
        raise UserError(f"{_label(name)} must be finite numbers, not {_one_line(values)}")
    matrix.flags.writeable = False
    return matrix


def _one_line(values: Any) -> str:
    text = str(values.ravel().tolist() if isinstance(values, np.ndarray) else values)
    return textwrap.shorten(text, 200, placeholder=" ...") or "empty"


def _check_intrinsics(name: str, matrix: Matrix) -> None:
    if min(matrix[0, 0], matrix[1, 1]) <= 0:
        raise UserError(f"{_label(name)} needs focal lengths above 0, not {matrix[0, 0]:g}, {matrix[1, 1]:g}")
    if not np.allclose([matrix[1, 0], *matrix[2]], [0, 0, 0, 1]):
        raise UserError(f"{_label(name)} must have the rows fx 0 cx, 0 fy cy, 0 0 1, not {matrix.tolist()}")


def _check_distortion(model: str, coefficients: Matrix) -> None:
    if not isinstance(model, str) or model not in COEFFICIENT_COUNTS:
        raise UserError(f"the distortion model must be one of {', '.join(COEFFICIENT_COUNTS)}, not {model!r}")
    counts = COEFFICIENT_COUNTS[model]
    if len(coefficients) not in counts:
        wanted = " or ".join(map(str, counts))
        raise UserError(f"{_label('D')} of {model} must be {wanted} numbers, not {len(coefficients)}")
