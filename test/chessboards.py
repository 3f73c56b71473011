"""Rendered views of a chessboard, through a known rig."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from surgical_perception import Calibration, StereoCalibration
from surgical_perception.camera.chessboard.board import Board

BOARD = Board(11, 8, 0.003)


def _eye(fx, fy, cx, cy, D):
    return replace(Calibration.pinhole(640, 480, fx, fy, cx, cy), D=D)


# Like a standard-definition da Vinci: a narrow field, oblong pixels, and eyes that converge.
RIG = StereoCalibration.from_extrinsics(
    _eye(760, 830, 296, 251, [-0.32, 0.25, 0.002, -0.001, 0]),
    _eye(768, 838, 348, 232, [-0.30, 0.18, -0.001, 0.002, 0]),
    cv2.Rodrigues(np.array([0.006, 0.045, 0.008]))[0],
    [-0.0052, 0.0001, 0.0002],
)


def poses(count, seed=0, tilt=0.5, near=0.055, far=0.1, spread=1.0):
    """4x4, from the board's centre to the raw left camera."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        pose, z = np.eye(4), random.uniform(near, far)
        lean, spin = [*random.uniform(-tilt, tilt, 2), 0], [0, 0, random.uniform(-0.3, 0.3)]
        pose[:3, :3] = cv2.Rodrigues(np.array(lean, float))[0] @ cv2.Rodrigues(np.array(spin))[0]
        room = np.array([0.37, 0.28]) * z - (0.02, 0.016)
        pose[:3, 3] = *(spread * random.uniform(-1, 1, 2) * room.clip(0)), z
        yield pose


def eye_poses(pose, rig=RIG):
    return (rig.left, pose), (rig.right, np.linalg.inv(rig.right_to_left()) @ pose)


def true_corners(pose, rig=RIG, board=BOARD):
    points = (board.grid() - board.grid().mean(axis=0)).astype(float) * board.square_m
    return np.float32(
        [
            cv2.projectPoints(points, cv2.Rodrigues(seen[:3, :3])[0], seen[:3, 3], eye.K, eye.D)[0][:, 0]
            for eye, seen in eye_poses(pose, rig)
        ]
    )


def render_pair(pose, rig=RIG, board=BOARD, contrast=1.0, noise=2.0, comb_px=0, seed=0):
    random = np.random.default_rng(seed)
    images = []
    for eye, seen in eye_poses(pose, rig):
        rays = _rays(eye)
        plane = cv2.perspectiveTransform(rays, np.linalg.inv(seen[:3, [0, 1, 3]])) / board.square_m
        across, down = (
            _stripes(plane[..., axis], count) for axis, count in enumerate((board.columns, board.rows))
        )
        vignette = 1 / (1 + 3 * (rays**2).sum(axis=2))
        grey = cv2.GaussianBlur(220 * vignette * (1 - contrast * 0.85 * _ink(across, down)), (0, 0), 0.9)
        grey[::2] = np.roll(grey[::2], comb_px, axis=1)
        grey += noise * random.standard_normal(grey.shape, np.float32)
        images.append(cv2.cvtColor(grey.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB))
    return tuple(images)


@cache
def _rays(eye):
    return eye.rays(np.dstack(np.mgrid[: eye.height, : eye.width][::-1])).astype(np.float32)


def _stripes(position, corners):
    """The share of each pixel that lies on even stripes, and on odd ones."""
    position = position + (corners + 1) / 2
    pixel = np.hypot(*np.gradient(position))

    def even_up_to(end):
        return 0.5 * end + 0.5 - 0.5 * np.abs(end - 2 * np.floor(end / 2) - 1)

    start, end = ((position + side * pixel / 2).clip(0, corners + 1) for side in (-1, 1))
    even = (even_up_to(end) - even_up_to(start)) / pixel
    return even, (end - start) / pixel - even


def _ink(across, down):
    return across[0] * down[0] + across[1] * down[1]
