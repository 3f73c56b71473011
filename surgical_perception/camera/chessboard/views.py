"""The views to calibrate on, from a recording of any length. Only corners are kept, never images."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from surgical_perception.camera.chessboard.board import Board
from surgical_perception.camera.chessboard.corners import (
    count_corners,
    find_corner_pairs,
    ordered_like,
    to_grey,
)
from surgical_perception.errors import UserError

MAX_VIEWS = 40
_SEARCHED_PAIRS = 200
_COUNTED_IMAGES = 12
_SAME_VIEW = 0.015  # of the width, between the corners of two views
_STILL = 0.0015  # of the width, from one frame to the next
_ENOUGH_STILL_VIEWS = 15
_THUMBNAIL_PX = 320

Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class View:
    corners: np.ndarray  # (2, N, 2): the left eye's pixels, then the right's
    edge_px: float  # the width of the squares' edges
    moved_px: float = math.inf  # since the frame before


@dataclass
class Search:
    size: tuple[int, int] = (0, 0)
    searched: int = 0
    views: list[View] = field(default_factory=list)
    # The corners in some left images of the pairs without the board, to tell a wrong --board.
    other_boards: Counter[tuple[int, int]] = field(default_factory=Counter)


def search_views(pairs: Iterable[Pair], board: Board, count: int | None) -> Search:
    search = Search()
    for (left, right), moved_px in _stillest(pairs, count):
        size = left.shape[1], len(left)
        if right.shape[:2] != left.shape[:2] or (search.searched and size != search.size):
            raise UserError("the images are not all of one size; calibrate on images of the size in use")
        search.size, search.searched = size, search.searched + 1
        corners = find_corner_pairs(left, right, board)
        if corners is not None:
            search.views.append(View(corners, _edge_px(left, corners[0], board), moved_px))
        elif search.other_boards.total() < _COUNTED_IMAGES:
            search.other_boards.update(filter(None, [count_corners(left)]))
    return search


def varied_views(search: Search, board: Board) -> list[View]:
    """In the recording's order. Moving ones count only if too few are still, as in a set of photographs."""
    width = search.size[0]
    still = _one_of_each([view for view in search.views if view.moved_px < _STILL * width], board, width)
    return still if len(still) >= _ENOUGH_STILL_VIEWS else _one_of_each(search.views, board, width)


def _one_of_each(views: list[View], board: Board, width: int) -> list[View]:
    """Of views that are much alike, the sharpest and stillest."""
    best_first = sorted(views, key=lambda view: view.edge_px + min(view.moved_px, width))
    apart_px = _SAME_VIEW * width
    while True:
        kept: list[View] = []
        for view in best_first:
            if all(_distance_px(view, other, board) > apart_px for other in kept):
                kept.append(view)
        if len(kept) <= MAX_VIEWS:
            return [view for view in views if view in kept]
        apart_px *= 1.2


def _stillest(pairs: Iterable[Pair], count: int | None) -> Iterator[tuple[Pair, float]]:
    """From each stretch, the pair that moved least, since the eyes are seldom exposed at the same moment."""
    stretch = math.ceil((count or 1) / _SEARCHED_PAIRS)
    best: tuple[Pair, float] | None = None
    before, seen, given = None, 0, 0
    for pair in pairs:
        scale = _THUMBNAIL_PX / pair[0].shape[1]
        small = cv2.resize(to_grey(pair[0]), (_THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_AREA)
        now = cv2.GaussianBlur(small.astype(np.float32), (0, 0), 1.5)
        # The change over the gradient is the movement.
        gradient = float(np.abs(np.diff(now)).mean()) + 1e-6
        moved_px = math.inf if before is None else float(np.abs(now - before).mean()) / gradient / scale
        before, seen = now, seen + 1
        if best is None or moved_px < best[1]:
            best = pair, moved_px
        if seen >= stretch:
            yield best
            best, seen, given = None, 0, given + 1
            if given % _SEARCHED_PAIRS == 0:  # The recording is longer than `count`, or has none.
                stretch *= 10
    if best:
        yield best


def _edge_px(image: np.ndarray, corners: np.ndarray, board: Board) -> float:
    means, _ = cv2.estimateChessboardSharpness(to_grey(image), (board.columns, board.rows), corners)
    return float(np.ravel(means)[0])


def _distance_px(a: View, b: View, board: Board) -> float:
    steps = ordered_like(a.corners[0], b.corners[0], board) - a.corners[0]
    return float(np.linalg.norm(steps, axis=1).mean())
