"""What a calibration file states, whatever its form. None stands for what it leaves out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from surgical_perception.camera.calibration import Calibration, Matrix, frozen_matrix
from surgical_perception.errors import UserError

Size = tuple[int, int]  # width, height


class UnknownForm(UserError):
    """The file is sound, but nothing in it looks like a calibration."""


class UnreadableText(UserError):
    """The file fails before any form can be recognised."""


@dataclass(frozen=True, eq=False)
class Eye:
    K: Matrix
    D: Matrix
    size: Size | None = None
    distortion_model: str | None = None
    R: Matrix | None = None  # the file's own rectification
    P: Matrix | None = None

    @classmethod
    def of(cls, camera: Calibration) -> Eye:
        size = camera.width, camera.height
        return cls(camera.K, camera.D, size, camera.distortion_model, camera.R, camera.P)


@dataclass(frozen=True, eq=False)
class Record:
    left: Eye  # or the only one
    right: Eye | None = None
    pose: tuple[Matrix, Matrix] | None = None  # R and T, with x_right = R x_left + T
    metres_per_unit: float | None = 1.0  # of T, or else of the right P's last column


def require_keys(fields: Mapping[str, Any], keys: Iterable[str], owner: str = "it") -> None:
    if missing := [key for key in keys if key not in fields]:
        raise UserError(f"{owner} lacks {', '.join(missing)}; copy the whole file again")


def numbers(name: str, value: Any, count: int = -1) -> Matrix:
    """From a list, nested lists, or the rows, cols and data that ROS and OpenCV write."""
    return frozen_matrix(name, value.get("data") if isinstance(value, dict) else value, (count,))


def image_size(width: Any, height: Any) -> Size:
    sides = [numbers("the image size", side, 1)[0] for side in (width, height)]
    if not all(side.is_integer() for side in sides):
        raise UserError(f"the image size must be whole numbers, not {sides[0]:g} and {sides[1]:g}")
    return int(sides[0]), int(sides[1])


def camera_matrix(focal: Matrix, centre: Matrix, skew: float = 0) -> Matrix:
    return np.array([[focal[0], skew, centre[0]], [0, focal[1], centre[1]], [0, 0, 1]])


def lens_model(stated: Any, D: Matrix) -> str:
    """ROS's name for it. Tools give the two polynomial models either name, and the count tells them apart."""
    name = str(stated or "plumb_bob").lower()
    if name in ("plumb_bob", "rational_polynomial", "radtan"):
        return "plumb_bob" if len(D) <= 5 else "rational_polynomial"
    return "equidistant" if name in ("fisheye", "equi") else name


def rotation(name: str, value: Any) -> Matrix:
    """From a matrix or a Rodrigues vector."""
    values = numbers(name, value)
    if len(values) == 3:
        return np.asarray(cv2.Rodrigues(values)[0], np.float64)
    return frozen_matrix(name, values, (3, 3))
