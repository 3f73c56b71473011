"""Two cameras and their relative pose from views of a board, by bundle adjustment.

OpenCV's stereoCalibrate lacks three things that an endoscope needs. Its board is flat, and a paper one that
bows by 0.1 mm moves the focal length by 1 to 3%. It has no priors, so a narrow field leaves the distortion
wild outside the boards. And it reports a focal length that the views leave open as certain.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.chessboard.board import Board
from surgical_perception.camera.stereo_calibration import StereoCalibration

# The parameters that all views share. An eye's are fx fy cx cy k1 k2 p1 p2 k3, and lengths are in squares.
_LEFT, _RIGHT, _RIG_POSE, _BOW = slice(0, 9), slice(9, 18), slice(18, 24), slice(24, 27)
_SHARED = 27
# How far from zero these are expected to lie.
_DISTORTION_PRIOR, _BOW_PRIOR = (1, 0.5, 0.005, 0.005, 0.2), 0.1
_CORRELATION = 2  # Neighbouring corners share their errors, so they say less than their number suggests.
_MAX_STEPS = 100


@dataclass(frozen=True, eq=False)
class Fit:
    size: tuple[int, int]
    board: Board
    shared: np.ndarray
    focal_deviation: float  # the left focal length's standard deviation, as a share of it

    def rig(self) -> StereoCalibration:
        left, right = (
            Calibration(*self.size, K, D, np.eye(3), K @ np.eye(3, 4)) for K, D in _lenses(self.shared)
        )
        turn, shift = self.shared[_RIG_POSE].reshape(2, 3)
        R = cv2.Rodrigues(turn)[0]
        return StereoCalibration.from_extrinsics(left, right, R, shift * self.board.square_m)

    @property
    def is_reversed(self) -> bool:
        """Whether the second eye is to the left of the first."""
        return bool(self.shared[_RIG_POSE][3] > 0)

    def reprojection_px(self, corners: np.ndarray) -> float:
        """The root mean square over both eyes, with the one pose of the board that suits them best."""
        pose = _board_pose(self.board, corners[0], *_lenses(self.shared)[0])
        for _ in range(4):  # Gauss-Newton
            errors, jacobian = _view_errors(self.board, corners, self.shared, pose)
            pose -= np.linalg.lstsq(jacobian[:, _SHARED:], errors, rcond=None)[0]
        return float(np.sqrt(2 * np.mean(_view_errors(self.board, corners, self.shared, pose)[0] ** 2)))


def fit_rig(views: Sequence[np.ndarray], board: Board, size: tuple[int, int]) -> Fit:
    """From each view's corners (2, N, 2)."""
    width, height = size
    eye = [width, width, width / 2, height / 2, 0, 0, 0, 0, 0]
    eye_prior = [2 * width, 2 * width, 0.1 * width, 0.1 * height, *_DISTORTION_PRIOR]
    expected = np.concatenate([eye, eye, np.zeros(9 + 6 * len(views))])
    prior = np.concatenate([eye_prior, eye_prior, [np.inf] * 6, [_BOW_PRIOR] * 3, [np.inf] * 6 * len(views)])

    poses = np.array([[_board_pose(board, eye, *_lenses(expected)[0]) for eye in view] for view in views])
    values = np.concatenate([expected[:_SHARED], poses[:, 0].ravel()])
    values[_RIG_POSE][3:] = np.median(poses[:, 1, 3:] - poses[:, 0, 3:], axis=0)
    noise_px = width / 50  # So much that the priors keep the first pass from going astray.
    # Each pass gives the next the noise, which weighs the corners against the priors, and a better lens to
    # find the poses with: under the first guess, a distant board may seem to lean the other way.
    for _ in range(3):
        lens = _lenses(values)[0]
        values[_SHARED:] = np.ravel([_board_pose(board, view[0], *lens) for view in views])
        values, information, error_px = _minimise(views, board, values, expected, prior, noise_px)
        noise_px = _CORRELATION * max(error_px, 0.02)
    deviation = noise_px * np.sqrt(abs(np.linalg.inv(information)[0, 0])) / abs(values[0])
    return Fit(size, board, values[:_SHARED], float(deviation))


def _minimise(
    views: Sequence[np.ndarray],
    board: Board,
    values: np.ndarray,
    expected: np.ndarray,
    prior: np.ndarray,
    noise_px: float,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Levenberg-Marquardt. Gives the values, their information matrix, and the error in a coordinate."""
    weights = (noise_px / prior) ** 2

    def linearised(values: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        gradient, information = weights * (values - expected), np.diag(weights)
        cost = float(gradient @ (values - expected))
        for index, corners in enumerate(views):
            own = np.r_[:_SHARED, _SHARED + 6 * index : _SHARED + 6 * index + 6]
            errors, jacobian = _view_errors(board, corners, values[:_SHARED], values[own[_SHARED:]])
            # The soft L1 loss, as a glint can move a corner by pixels.
            softening = np.sqrt(1 + (errors / noise_px) ** 2)
            cost += 2 * noise_px**2 * float((softening - 1).sum())
            weighted = jacobian.T / softening
            gradient[own] += weighted @ errors
            information[np.ix_(own, own)] += weighted @ jacobian
        return cost, gradient, information

    damping = 1e-3
    cost, gradient, information = linearised(values)
    for _ in range(_MAX_STEPS):
        trial = values - np.linalg.solve(information + damping * np.diag(information.diagonal()), gradient)
        outcome = linearised(trial)
        gain = 1 - outcome[0] / cost
        if gain > 0:
            values, (cost, gradient, information) = trial, outcome
        if (abs(gain) < 1e-5 and damping < 1e-7) or damping > 1e6:
            break
        damping = damping / 10 if gain > -1e-9 else damping * 10
    return values, information, float(np.sqrt(cost / (len(views) * views[0].size)))


def _view_errors(
    board: Board, corners: np.ndarray, shared: np.ndarray, pose: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """In pixels, and their derivatives by the shared parameters and the board's pose in the left camera."""
    points = board.grid().astype(float)
    x, y, _ = (2 * points / (board.columns - 1, board.rows - 1, 1) - 1).T
    bows = np.column_stack([x * x, x * y, y * y])
    points[:, 2] = bows @ shared[_BOW]
    turn, shift, *by = cv2.composeRT(*pose.reshape(2, 3), *shared[_RIG_POSE].reshape(2, 3))
    # Each eye's pose of the board, with its derivatives by the rig's pose and by the left one.
    poses = (
        (pose[:3], pose[3:], np.zeros((6, 6)), np.eye(6)),
        (turn, shift, np.block([by[2:4], by[6:8]]), np.block([by[0:2], by[4:6]])),
    )
    errors, jacobians = [], np.zeros((2, corners[0].size, _SHARED + 6))
    for eye, (turn, shift, by_rig, by_left) in enumerate(poses):
        pixels, derivatives = cv2.projectPoints(points, turn, shift, *_lenses(shared)[eye])
        errors.append(pixels.ravel() - corners[eye].ravel())
        by_height = derivatives[:, 3:6] @ cv2.Rodrigues(turn)[0][:, 2:]
        jacobians[eye, :, (_LEFT, _RIGHT)[eye]] = derivatives[:, 6:]
        jacobians[eye, :, _RIG_POSE] = derivatives[:, :6] @ by_rig
        jacobians[eye, :, _BOW] = by_height * bows.repeat(2, axis=0)
        jacobians[eye, :, _SHARED:] = derivatives[:, :6] @ by_left
    return np.concatenate(errors), np.concatenate(list(jacobians))


def _lenses(shared: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each eye's K and D."""
    return [
        (np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.array(D))
        for fx, fy, cx, cy, *D in (shared[_LEFT], shared[_RIGHT])
    ]


def _board_pose(board: Board, corners: np.ndarray, K: np.ndarray, D: np.ndarray) -> np.ndarray:
    _, turn, shift = cv2.solvePnP(board.grid().astype(float), corners.astype(float), K, D)
    return np.concatenate([turn, shift]).ravel()
