"""What a rig makes of a chessboard that both its eyes see."""

import numpy as np

from surgical_perception.camera.chessboard.board import Board
from surgical_perception.camera.chessboard.corners import find_corner_pairs
from surgical_perception.camera.lens import to_rectified_points
from surgical_perception.camera.stereo_calibration import StereoCalibration


def measure_squares(
    rig: StereoCalibration, left: np.ndarray, right: np.ndarray, board: Board
) -> float | None:
    """The mean side of the squares in metres, from raw images. For rectified ones, give `rig.rectified()`.

    None unless both images show the whole board, and the rig puts it in front of the cameras.
    """
    corners = find_corner_pairs(left, right, board)
    return None if corners is None else square_m(rig, corners, board)


def square_m(rig: StereoCalibration, corners: np.ndarray, board: Board) -> float | None:
    left, right = _rectified(rig, corners)
    parallax = left[:, 0] - right[:, 0] - rig.disparity_at_infinity_px
    if not parallax.min() > 0:
        return None
    rays = np.column_stack([left, np.ones(len(left))]) @ np.linalg.inv(rig.left.P[:, :3]).T
    return side_of(rays * (rig.focal_px * rig.baseline_m / parallax[:, None]), board)


def side_of(points: np.ndarray, board: Board) -> float:
    """Of the grid that best fits the corners (N, 3). Noise in depth would lengthen each single side."""
    across, down, _ = np.linalg.lstsq(board.grid() + np.array([0, 0, 1]), points, rcond=None)[0]
    return float(np.linalg.norm(across) + np.linalg.norm(down)) / 2


def vertical_px(rig: StereoCalibration, corners: np.ndarray) -> float:
    """The root mean square of how far the corners' rows differ between the rectified images."""
    left, right = _rectified(rig, corners)
    return float(np.sqrt(np.mean((left[:, 1] - right[:, 1]) ** 2)))


def _rectified(rig: StereoCalibration, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return to_rectified_points(rig.left, corners[0]), to_rectified_points(rig.right, corners[1])
