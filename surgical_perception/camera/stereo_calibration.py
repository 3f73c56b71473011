"""A stereo rig's calibration: two cameras whose R and P describe one rectified pair."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from surgical_perception.camera.calibration import Calibration, Matrix, frozen_matrix
from surgical_perception.errors import UserError

# Wide enough for any rig, and narrow enough that an endoscope's in mm or cm falls outside.
MIN_BASELINE_M, MAX_BASELINE_M = 0.0002, 0.2
_SAME_PX = 0.05
_ROUNDING = 0.02  # of the baseline: a Ty or Tz this small is noise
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
        baseline_m = left.P[0, 3] / left.P[0, 0] - right.P[0, 3] / right.P[0, 0]
        sideways_m = max(max(abs(eye.P[1, 3] / eye.P[1, 1]), abs(eye.P[2, 3])) for eye in (left, right))
        if sideways_m > _ROUNDING * abs(baseline_m):
            raise UserError(f"the calibration's eyes are not side by side (P has a Ty or Tz); {_CALIBRATE}")
        _check_baseline(baseline_m)
        for name, index in {"fx": (0, 0), "fy": (1, 1), "cy": (1, 2), "skew": (0, 1)}.items():
            if abs(left.P[index] - right.P[index]) > _SAME_PX:
                raise UserError(
                    f"the two P matrices are not a rectified pair: {name} is {left.P[index]:g} on the left "
                    f"and {right.P[index]:g} on the right; {_CALIBRATE}"
                )
        # Files that were swapped to mend a reversed baseline have their origin in the right eye.
        object.__setattr__(self, "left", _with_tx(left, 0))
        object.__setattr__(self, "right", _with_tx(right, right.P[0, 3] - left.P[0, 3]))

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

    @property
    def raw_to_rectified(self) -> Matrix:
        """The left camera's, in which depth and points are given."""
        return self.left.raw_to_rectified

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
        _check_shift(along)
        left, right = replace(left, R=left_R), replace(right, R=right_R)
        focal_px = float(np.mean([eye.K.diagonal()[:2] for eye in (left, right)]))
        (left_cx, left_cy), (right_cx, right_cy) = (_centring(eye, focal_px) for eye in (left, right))

        def projected(eye: Calibration, cx: float, tx: float) -> Calibration:
            P: Any = [[focal_px, 0, cx, tx], [0, focal_px, (left_cy + right_cy) / 2, 0], [0, 0, 1, 0]]
            return replace(eye, P=P, own_rectification=True)

        return cls(projected(left, left_cx, 0), projected(right, right_cx, focal_px * along))

    @classmethod
    def load(cls, path: str | Path, size: tuple[int, int] | None = None) -> StereoCalibration:
        """A calibration file or its folder. `size` is one eye's, for a file that states none."""
        from surgical_perception.camera.calibration_files import read_calibration  # which builds on this

        return read_calibration(path).rig(size)


def _with_tx(eye: Calibration, tx: float) -> Calibration:
    offset = [tx, 0, 0]
    return eye if eye.P[:, 3].tolist() == offset else replace(eye, P=np.column_stack([eye.P[:, :3], offset]))


def _centring(eye: Calibration, focal_px: float) -> Matrix:
    """The principal point that puts the raw image's centre at the rectified image's."""
    centre = np.array([eye.width - 1, eye.height - 1]) / 2
    ray = eye.R @ np.append(eye.rays(centre), 1)
    return centre - focal_px * ray[:2] / ray[2]


def _check_shift(along_m: float) -> None:
    if along_m > 0:
        raise UserError(
            "the baseline is reversed (T's x must be negative); replace R by R' and T by -R' T, where R' is "
            "R transposed, and if the eyes were exchanged when calibrating, also swap the two cameras' "
            "matrices and coefficients"
        )
    if not MIN_BASELINE_M <= -along_m <= MAX_BASELINE_M:
        raise UserError(
            f"the baseline is {-along_m:.4g} m, which no endoscope has; correct the unit of T, "
            "or calibrate again with the square's true size"
        )


def _check_baseline(baseline_m: float) -> None:
    if baseline_m == 0:
        raise UserError(_NO_BASELINE)
    if baseline_m < 0:
        raise UserError(
            f"the baseline is reversed ({baseline_m:.4g} m), so the eyes were exchanged when calibrating or "
            "saving; swap the left and right calibrations (exchange the two files' or cameras' names)"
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
