"""A stereo rig's calibration: two cameras whose R and P describe one rectified pair."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from surgical_perception.camera.calibration import Calibration, Matrix, frozen_matrix
from surgical_perception.camera.opencv_file import read_opencv_rig
from surgical_perception.errors import UserError

# Wide enough for any rig, and narrow enough that an endoscope's in mm or cm falls outside.
MIN_BASELINE_M, MAX_BASELINE_M = 0.0002, 0.2
_SAME_PX = 0.05
_CALIBRATE = "calibrate both eyes together, with camera_calibration in stereo mode"
_NO_BASELINE = f"the calibration has no baseline; {_CALIBRATE}"


@dataclass(frozen=True)
class StereoCalibration:
    """In the rectified pair, depth = focal_px * baseline_m / (x_left - x_right - disparity_at_infinity_px)"""

    left: Calibration
    right: Calibration

    def __post_init__(self) -> None:
        left, right = self.left, self.right
        if (left.width, left.height) != (right.width, right.height):
            raise UserError(
                f"the left eye is calibrated for {left.width}x{left.height} and the right for "
                f"{right.width}x{right.height}; {_CALIBRATE}"
            )
        if left.P[1, 3] or right.P[1, 3] or left.P[2, 3] or right.P[2, 3]:
            raise UserError(f"the calibration's eyes are not side by side (P has a Ty or Tz); {_CALIBRATE}")
        _check_baseline(left.P[0, 3] / left.P[0, 0] - right.P[0, 3] / right.P[0, 0])
        for name, index in {"fx": (0, 0), "fy": (1, 1), "cy": (1, 2), "skew": (0, 1)}.items():
            if abs(left.P[index] - right.P[index]) > _SAME_PX:
                raise UserError(
                    f"the two P matrices are not a rectified pair: {name} is {left.P[index]:g} on the left "
                    f"and {right.P[index]:g} on the right; {_CALIBRATE}"
                )
        if left.P[0, 3]:
            raise UserError(f"the left eye's Tx (P[0, 3]) must be 0, not {left.P[0, 3]:g}; {_CALIBRATE}")

    @property
    def width(self) -> int:
        return self.left.width

    @property
    def height(self) -> int:
        return self.left.height

    @property
    def focal_px(self) -> float:
        return float(self.left.P[0, 0])

    @property
    def baseline_m(self) -> float:
        return float(-self.right.P[0, 3] / self.right.P[0, 0])

    @property
    def disparity_at_infinity_px(self) -> float:
        return float(self.left.P[0, 2] - self.right.P[0, 2])

    def rectified(self) -> StereoCalibration:
        """The rig of the rectified images."""
        return StereoCalibration(self.left.rectified(), self.right.rectified())

    def right_to_left(self) -> Matrix:
        """4x4, from the raw right camera's frame to the raw left camera's, in metres."""
        pose = np.eye(4)
        pose[:3, :3] = self.left.R.T @ self.right.R
        pose[:3, 3] = self.left.R[0] * self.baseline_m
        return pose

    @classmethod
    def pinhole(cls, width: int, height: int, focal_px: float, baseline_m: float) -> StereoCalibration:
        """A rectified rig whose principal points are at the image's centre."""
        left = Calibration.pinhole(width, height, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)
        return cls(left, replace(left, P=left.K @ np.column_stack([np.eye(3), [-baseline_m, 0, 0]])))

    @classmethod
    def from_extrinsics(
        cls, left: Calibration, right: Calibration, R: ArrayLike, T_m: ArrayLike
    ) -> StereoCalibration:
        """From each eye's K and D, and x_right = R x_left + T_m, as OpenCV's stereoCalibrate gives them.

        The rectified pair has the raw focal length, and each eye stays centred on what it sees.
        """
        rotation, shift = frozen_matrix("R", R, (3, 3)), frozen_matrix("T", T_m, (3, 1))
        replace(left, R=rotation)  # refuses what is not a rotation
        if not shift.any():
            raise UserError(_NO_BASELINE)
        # The rotations depend on R and T alone, so they hold for every distortion model.
        size, none = (left.width, left.height), np.zeros(5)
        left_R, right_R, *_ = map(
            np.asarray, cv2.stereoRectify(left.K, none, right.K, none, size, rotation, shift)
        )
        along, down, _ = (right_R @ shift).ravel()
        if abs(down) > abs(along):
            raise UserError(f"the calibration's eyes are not side by side (T points along y); {_CALIBRATE}")
        left, right = replace(left, R=left_R), replace(right, R=right_R)
        focal_px = float(np.mean([eye.K.diagonal()[:2] for eye in (left, right)]))
        (left_cx, left_cy), (right_cx, right_cy) = (_centring(eye, focal_px) for eye in (left, right))

        def projected(eye: Calibration, cx: float, tx: float) -> Calibration:
            P: Any = [[focal_px, 0, cx, tx], [0, focal_px, (left_cy + right_cy) / 2, 0], [0, 0, 1, 0]]
            return replace(eye, P=P)

        return cls(projected(left, left_cx, 0), projected(right, right_cx, focal_px * along))

    @classmethod
    def load(cls, path: str | Path) -> StereoCalibration:
        """A folder with left.yaml and right.yaml, or an OpenCV file such as SCARED's, or its folder."""
        path = Path(path).expanduser()
        files = [path / "left.yaml", path / "right.yaml"]
        eyes = [Calibration.load(file) for file in files] if any(map(Path.exists, files)) else []
        if path.is_dir() and not eyes:
            path = _only_calibration_in(path)
        try:
            return cls(*eyes) if eyes else cls.from_extrinsics(*read_opencv_rig(path))
        except UserError as error:
            raise UserError(f"{path} is not a usable stereo calibration: {error}") from error


def calibration_files_in(folder: Path) -> list[Path]:
    files = (file for suffix in ("yaml", "yml", "xml") for file in folder.glob(f"*.{suffix}"))
    return sorted(file for file in files if not file.name.startswith("."))


def _only_calibration_in(folder: Path) -> Path:
    files = calibration_files_in(folder)
    if len(files) != 1:
        raise UserError(
            f"{folder} holds {', '.join(file.name for file in files) or 'no calibration'}; "
            "give a folder with left.yaml and right.yaml, or one OpenCV file"
        )
    return files[0]


def _centring(eye: Calibration, focal_px: float) -> Matrix:
    """The principal point that puts the raw image's centre at the rectified image's."""
    centre = np.array([eye.width - 1, eye.height - 1]) / 2
    ray = eye.R @ np.append(eye.rays(centre), 1)
    return centre - focal_px * ray[:2] / ray[2]


def _check_baseline(baseline_m: float) -> None:
    if baseline_m == 0:
        raise UserError(_NO_BASELINE)
    if baseline_m < 0:
        raise UserError(
            f"the baseline is reversed ({baseline_m:.4g} m): the right eye's Tx (P[0, 3], or T's x) must be "
            "negative; swap the left and right calibrations, or calibrate again with the eyes in order"
        )
    if baseline_m > MAX_BASELINE_M:
        raise UserError(
            f"the baseline is {baseline_m:.4g} m, so it is probably in millimetres; if so, divide the right "
            "eye's Tx (P[0, 3]) by 1000, or calibrate again with the square's size in metres"
        )
    if baseline_m < MIN_BASELINE_M:
        raise UserError(
            f"the baseline is only {baseline_m:.4g} m; the right eye's Tx (P[0, 3]) must be -fx times "
            "the baseline in metres"
        )
