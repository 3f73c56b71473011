"""Scores stereo depth beside OpenCV's: against rendered truth, a CT surface, or the other eye's image."""

from dataclasses import dataclass

import cv2
import numpy as np

from surgical_perception.camera.disparity import depth_from_disparity
from surgical_perception.camera.lens import rectified_image
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.evaluation.homography import degraded
from surgical_perception.evaluation.match_peers import dis_flow, equalised
from surgical_perception.evaluation.sgbm import sgbm_to_the_edges
from surgical_perception.perception.stereo_depth import StereoDepth
from surgical_perception.pictures import colorize_depth, colorize_error, depth_limits, side_by_side
from surgical_perception.sources.truth import rectified_depth

CONDITIONS = ("clean", "4 px low", "noise 20")


@dataclass(frozen=True)
class StereoScore:
    """Over the truth that both eyes see or, without truth, over the lit image."""

    coverage: float
    bad_1px: float  # Missing, or more than 1 px off.
    mean_px: float
    median_mm: float
    photometric: float  # Mean grey difference from the right eye, where every method has a disparity.


def disparities(
    model: StereoDepth, rig: StereoCalibration, left: np.ndarray, right: np.ndarray
) -> dict[str, np.ndarray]:
    """Each method's, in the rectified left view, from a raw pair."""
    model.rig = rig
    model.reset()
    ours = model(left, right)
    left, right = rectified_image(left, rig.left), rectified_image(right, rig.right)
    return {
        "ours": ours.disparity,
        "SGBM": sgbm_to_the_edges(left, right, round(rig.disparity_at_infinity_px)),
        "DIS": -dis_flow(equalised(left), equalised(right))[..., 0],
    }


def under(condition: str, left: np.ndarray, right: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    if condition == "4 px low":
        return left, np.pad(right, ((4, 0), (0, 0), (0, 0)), mode="edge")[:-4]
    random = np.random.default_rng(seed)
    return degraded(left, condition, random), degraded(right, condition, random)


def true_disparity(rig: StereoCalibration, raw_depth_m: np.ndarray) -> np.ndarray:
    """From depth in the raw left image, dense or sparse, to what both eyes see of it in the rectified one."""
    depth_m = rectified_depth(raw_depth_m, rig.left).astype(np.float64)
    disparity = rig.focal_px * rig.baseline_m / depth_m + rig.disparity_at_infinity_px
    # A point is hidden if something to its right in this eye lands on or left of it in the other.
    landing = np.arange(rig.width) - disparity
    covered_from = np.fmin.accumulate(landing[:, ::-1], axis=1)[:, ::-1]
    seen = (landing >= 0) & (landing <= rig.width - 1) & (landing < covered_from + 0.5)
    return np.where(seen, disparity, np.nan).astype(np.float32)


def score_pair(
    rig: StereoCalibration,
    left: np.ndarray,
    right: np.ndarray,
    truth: np.ndarray | None,
    estimates: dict[str, np.ndarray],
) -> dict[str, StereoScore]:
    """`left` and `right` are the raw, clean images."""
    left, right = rectified_image(left, rig.left), rectified_image(right, rig.right)
    lit = left.max(axis=2) > 30
    scored = lit if truth is None else np.isfinite(truth)
    truth = np.full(scored.shape, np.nan) if truth is None else truth
    away_from_border = cv2.erode(lit.astype(np.uint8), np.ones((15, 15), np.uint8)) > 0
    common = scored & away_from_border & np.isfinite(sum(estimates.values()))
    # Every method gets the same vertical offset, so that this compares disparities alone.
    down_px = np.median(dis_flow(equalised(left), equalised(right))[scored, 1])
    scores = {}
    for name, disparity in estimates.items():
        known = scored & np.isfinite(disparity)
        error_px = np.abs(disparity - truth)[known]
        error_m = np.abs(depth_from_disparity(rig, disparity) - depth_from_disparity(rig, truth))[known]
        median_m = np.median(np.nan_to_num(error_m, nan=np.inf)) if np.isfinite(error_m).any() else np.nan
        differences = _difference(left, right, disparity, down_px)[common]
        scores[name] = StereoScore(
            coverage=known.sum() / scored.sum(),
            bad_1px=1 - (error_px <= 1).sum() / scored.sum() if np.isfinite(truth).any() else np.nan,
            mean_px=error_px.mean() if known.any() else np.nan,
            median_mm=1000 * median_m,
            photometric=differences.mean() if common.any() else np.nan,
        )
    return scores


def picture(
    rig: StereoCalibration, left: np.ndarray, truth: np.ndarray | None, estimates: dict[str, np.ndarray]
) -> np.ndarray:
    """The image, each method's depth, and the first method's error up to 3 px."""
    depths = [depth_from_disparity(rig, disparity) for disparity in estimates.values()]
    error = np.abs(next(iter(estimates.values())) - (np.nan if truth is None else truth))
    panels = [colorize_depth(depth, depth_limits(depths[0])) for depth in depths] + [colorize_error(error, 3)]
    return cv2.resize(
        side_by_side(rectified_image(left, rig.left), *panels), (2000, 320), interpolation=cv2.INTER_AREA
    )


def _difference(left: np.ndarray, right: np.ndarray, disparity: np.ndarray, down_px: float) -> np.ndarray:
    """Without what varies slowly: the two eyes are never exposed alike."""
    greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32) for image in (left, right)]
    ours, theirs = (grey - cv2.blur(grey, (15, 15)) for grey in greys)
    rows, columns = np.indices(ours.shape)
    pixels = np.dstack([columns - np.nan_to_num(disparity), rows + down_px]).astype(np.float32)
    return np.abs(ours - cv2.remap(theirs, pixels, None, cv2.INTER_LINEAR))
