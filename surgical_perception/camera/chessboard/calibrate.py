"""A rig from a recording of a chessboard, judged on views that its fit has not seen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from surgical_perception.camera.chessboard import coverage
from surgical_perception.camera.chessboard.board import Board
from surgical_perception.camera.chessboard.fit import Fit, fit_rig
from surgical_perception.camera.chessboard.measure import square_m, vertical_px
from surgical_perception.camera.chessboard.views import Pair, Search, search_views, varied_views
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError

MIN_VIEWS = 6
_FOLDS = 4
_OUTLIER = 2.5  # times the median view's error
_FINE = 0.0004  # of the width: no view with less error is an outlier

# A set is refused beyond the first of each pair, and warned of beyond the second.
_FOCAL_DEVIATION = 0.04, 0.01
_REPROJECTION = 0.002, 0.001  # of the width
_SQUARE_ERROR = 0.03, 0.01
_UNCOVERED = 0.92, 0.6

_RECORD = "record 15 or more views, near and far, over the whole image, and tilted by 30 degrees each way"
_HOLD_STILL = "use a flat, rigid board, hold it still for each view, and do not refocus or zoom"


@dataclass(frozen=True)
class HeldOut:
    """Over all views, each measured with a fit to the others."""

    reprojection_px: float
    vertical_px: float
    square_m: float
    square_error: float  # the views' root mean square, as a share of the true side


@dataclass(frozen=True, eq=False)
class Calibrated:
    rig: StereoCalibration
    searched: int
    found: int
    views: list[np.ndarray]  # the corners (2, N, 2) of those used
    outliers: list[np.ndarray]
    held_out: HeldOut
    focal_deviation: float  # as a share of the focal length, and so of depth
    coverage: float  # the share of the image that the boards reach, in the eye with less
    warnings: list[str]


def calibrate_rig(pairs: Iterable[Pair], board: Board, count: int | None = None) -> Calibrated:
    """From raw RGB pairs. `count` says how many there are, so that the search is spread over them."""
    return calibrate_views(search_views(pairs, board, count), board)


def calibrate_views(search: Search, board: Board) -> Calibrated:
    varied = [view.corners for view in varied_views(search, board)]
    _require_enough(search, len(varied), board)
    try:
        return _calibrate(search, varied, board)
    except (cv2.error, np.linalg.LinAlgError) as error:
        raise UserError(f"these views do not determine the cameras; {_RECORD}") from error


def _calibrate(search: Search, varied: list[np.ndarray], board: Board) -> Calibrated:
    size = search.size
    views, fit = _without_outliers(varied, board, size)
    covered = min(coverage.share(eye, size) for eye in zip(*views, strict=True))
    # In the order of cause and effect: a poor fit makes everything after it meaningless.
    _judge_reprojection(_rms([fit.reprojection_px(view) for view in views]), size)
    _require_left_and_right(fit, views)
    warnings = _judge_poses(fit.focal_deviation, covered)
    held_out = _held_out(views, board, size)
    warnings += _judge_reprojection(held_out.reprojection_px, size)
    warnings += _judge(
        held_out.square_error,
        _SQUARE_ERROR,
        f"held-out views measure the squares {held_out.square_error:.1%} off; {_HOLD_STILL}, and come nearer",
    )
    outliers = [view for view in varied if not any(view is used for used in views)]
    found, deviation = len(search.views), fit.focal_deviation
    return Calibrated(
        fit.rig(), search.searched, found, views, outliers, held_out, deviation, covered, warnings
    )


def _judge(value: float, limits: tuple[float, float], finding: str) -> list[str]:
    """Refuses the set, or gives the warnings."""
    if not value <= limits[0]:
        raise UserError(finding)
    return [finding] if value > limits[1] else []


def _judge_reprojection(error_px: float, size: tuple[int, int]) -> list[str]:
    finding = (
        f"the corners lie {error_px:.2f} px from where the cameras put them; {_HOLD_STILL}, and check that "
        "each left image is paired with its own right one"
    )
    return _judge(error_px / size[0], _REPROJECTION, finding)


def _judge_poses(focal_deviation: float, covered: float) -> list[str]:
    untilted = (
        f"the focal length, and so depth, is uncertain by {min(focal_deviation, 1):.1%}; add views that are "
        "nearer, and tilted by 30 degrees each way"
    )
    central = (
        f"the boards reach only {covered:.0%} of the image, and depth elsewhere may be off; add views at the "
        "edges and in the corners"
    )
    return _judge(focal_deviation, _FOCAL_DEVIATION, untilted) + _judge(1 - covered, _UNCOVERED, central)


def _require_enough(search: Search, varied: int, board: Board) -> None:
    found = len(search.views)
    if varied >= MIN_VIEWS:
        return
    if found >= MIN_VIEWS:
        raise UserError(f"the board is in {found} pairs, but in only {varied} different poses; {_RECORD}")
    cause = f"a board of {board} inner corners is whole in both eyes in {found} of {search.searched} pairs"
    if search.other_boards:
        counts, times = search.other_boards.most_common(1)[0]
        if times > found and sorted(counts) != sorted((board.columns, board.rows)):
            other = f"{counts[0]}x{counts[1]}"
            raise UserError(
                f"{cause}, but one of {other} is seen; if that is all of it, give --board {other}, "
                "and otherwise keep the whole board in view"
            )
    raise UserError(
        f"{cause}, and {MIN_VIEWS} are needed; keep it sharp, whole and free of glare, and {_RECORD}"
    )


def _without_outliers(
    views: list[np.ndarray], board: Board, size: tuple[int, int]
) -> tuple[list[np.ndarray], Fit]:
    """The board may have moved between the eyes' exposures, or a corner may be misplaced."""
    least = max(MIN_VIEWS, len(views) // 2)
    while True:
        fit = fit_rig(views, board, size)
        errors = np.array([fit.reprojection_px(view) for view in views])
        # A gross outlier drags the fit away from good views too, so the worst go first.
        limit = max(_OUTLIER * float(np.median(errors)), _FINE * size[0], errors.max() / 2)
        kept = [view for view, error in zip(views, errors, strict=True) if error <= limit]
        if len(kept) == len(views) or len(kept) < least:
            return views, fit
        views = kept


def _require_left_and_right(fit: Fit, views: list[np.ndarray]) -> None:
    if np.median([np.abs(left - right).max() for left, right in views]) < 0.5:
        raise UserError("both eyes show the same image; record the left and the right camera")
    if fit.is_reversed:
        raise UserError(
            "the left images come from the right camera; give --swap-eyes, here and wherever the images "
            "come in this order, or exchange the eyes' topics or folders"
        )


def _held_out(views: list[np.ndarray], board: Board, size: tuple[int, int]) -> HeldOut:
    errors, verticals, sides = [], [], []
    for fold in range(_FOLDS):
        fit = fit_rig([view for index, view in enumerate(views) if index % _FOLDS != fold], board, size)
        rig = fit.rig()
        for view in views[fold::_FOLDS]:
            errors.append(fit.reprojection_px(view))
            verticals.append(vertical_px(rig, view))
            sides.append(square_m(rig, view, board) or 0)
    square_error = _rms(np.array(sides) / board.square_m - 1)
    return HeldOut(_rms(errors), _rms(verticals), float(np.mean(sides)), square_error)


def _rms(values: Sequence[float] | np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
