"""A chessboard's corners in an image, and in a pair."""

import cv2
import numpy as np

from surgical_perception.camera.chessboard.board import MIN_CORNERS, Board

_SEARCH_PX = 800  # Larger images are searched shrunk, and only refined at their own size.
_BEYOND_CHANCE = 16  # corners; noise holds smaller boards
_REFINED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 0.002)


def find_corner_pairs(left: np.ndarray, right: np.ndarray, board: Board) -> np.ndarray | None:
    """Pixels (2, N, 2) of the same corners in each RGB or grey image, unless one lacks the whole board."""
    in_left = find_corners(left, board)
    in_right = None if in_left is None else find_corners(right, board)
    if in_left is None or in_right is None:
        return None
    return np.stack([in_left, ordered_like(in_left, in_right, board)])


def find_corners(image: np.ndarray, board: Board) -> np.ndarray | None:
    """Pixels (N, 2), row by row from either end of the board."""
    grey = to_grey(image)
    small, scale = _shrunk(grey)
    grid = _rough_corners(small, board)
    if grid is None:
        return None
    # Mirrored, the board would seem to be seen from behind, and to bow the other way.
    if np.linalg.det([grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]]) < 0:
        grid = grid[::-1]
    return _refined(grey, (grid + 0.5) / scale - 0.5)


def count_corners(image: np.ndarray) -> tuple[int, int] | None:
    """Of whatever chessboard the image shows, the larger count first."""
    grid = _grown_board(_shrunk(to_grey(image))[0], (MIN_CORNERS, MIN_CORNERS))
    if grid is None or grid[..., 0].size < _BEYOND_CHANCE:
        return None
    return max(grid.shape[:2]), min(grid.shape[:2])


def ordered_like(model: np.ndarray, corners: np.ndarray, board: Board) -> np.ndarray:
    """The detector may start from any corner, but two close views have the board the same way up."""
    grid = corners.reshape(board.rows, board.columns, 2)
    grids = [grid, grid.transpose(1, 0, 2)] if board.rows == board.columns else [grid]
    orders = [
        each[::down, ::across].reshape(-1, 2) for each in grids for down in (1, -1) for across in (1, -1)
    ]
    return min(orders, key=lambda order: float((order - model).var(axis=0).sum()))


def to_grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def _shrunk(grey: np.ndarray) -> tuple[np.ndarray, float]:
    scale = min(1, _SEARCH_PX / max(grey.shape))
    return cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), scale


def _rough_corners(grey: np.ndarray, board: Board) -> np.ndarray | None:
    """(rows, columns, 2). Part of a larger board does not count, as each eye might get another part."""
    counts = board.columns, board.rows
    grid = _grown_board(grey, counts)
    if grid is not None and sorted(grid.shape[:2]) == sorted(counts):
        return grid if len(grid) == board.rows else grid.transpose(1, 0, 2)
    if grid is not None and grid[..., 0].size > board.columns * board.rows:
        return None
    # OpenCV's older detector finds some boards that the newer one misses.
    flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
    found, corners = cv2.findChessboardCorners(cv2.GaussianBlur(grey, (0, 0), 1.2), counts, flags=flags)
    return corners.reshape(board.rows, board.columns, 2) if found else None


def _grown_board(grey: np.ndarray, least: tuple[int, int]) -> np.ndarray | None:
    """The corners (rows, columns, 2) of a board with at least that many."""
    for prepare in (np.asarray, _evenly_lit):
        cv2.setRNGSeed(0)  # The detector draws random numbers, and one image should have one answer.
        found, corners, layout = cv2.findChessboardCornersSBWithMeta(
            prepare(grey), least, cv2.CALIB_CB_LARGER
        )
        if found:
            return _without_margins(grey, corners.reshape(*layout.shape, 2))
    return None


def _without_margins(grey: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The detector may take the board's thin margin for one more row, though no four squares meet there."""
    down, across = np.gradient(grid, axis=(0, 1))
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1)
    around = [
        cv2.remap(smooth, grid + 0.25 * step, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for step in (down + across, down - across, -down - across, across - down)
    ]
    contrast = np.abs(around - np.roll(around, 1, axis=0)).min(axis=0)
    rows, columns = (
        np.flatnonzero(np.median(contrast, axis=axis) >= 0.25 * np.median(contrast)) for axis in (1, 0)
    )
    return grid[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def _evenly_lit(grey: np.ndarray) -> np.ndarray:
    """Without noise and an interlaced image's comb, and with the same contrast everywhere."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1)
    window = (max(grey.shape) // 8,) * 2
    detail = smooth - cv2.blur(smooth, window)
    contrast = np.sqrt(np.maximum(cv2.blur(detail * detail, window), 0)) + 2
    return (128 + 70 * detail / contrast).clip(0, 255).astype(np.uint8)


def _refined(grey: np.ndarray, grid: np.ndarray) -> np.ndarray:
    side_px = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
    # The window must not reach the next corner, nor the edge of a board whose outer squares are cut.
    reach = int(np.clip(0.3 * side_px, 2, max(grey.shape) / 50))
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), min(1, side_px / 12))
    points = np.ascontiguousarray(grid, np.float32).reshape(-1, 1, 2)
    return cv2.cornerSubPix(smooth, points, (reach, reach), (-1, -1), _REFINED).reshape(-1, 2)
