"""Threads and a needle, drawn in front of a real pair, and what stereo depth makes of them."""

from dataclasses import dataclass

import cv2
import numpy as np

from surgical_perception.camera.lens import rectified_image
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.perception.stereo_depth import StereoDepth

# Each one's width in metres, and its colour.
THINGS = {
    "thread of 0.2 mm": (0.0002, (45, 25, 80)),
    "thread of 0.4 mm": (0.0004, (45, 25, 80)),
    "needle of 1 mm": (0.001, (190, 190, 200)),
}
_AHEAD_M, _NEAREST_M = 0.025, 0.02
_TOLERANCE = 0.1


@dataclass(frozen=True)
class ThinScore:
    """Shares of the pixels that the thing covers by half or more. The rest are unknown."""

    right: float
    wrong: float  # by over 10%


def score_thin_things(
    model: StereoDepth, rig: StereoCalibration, left: np.ndarray, right: np.ndarray, seed: int
) -> dict[str, ThinScore]:
    left, right = rectified_image(left, rig.left), rectified_image(right, rig.right)
    model.rig = rig = rig.rectified()
    model.reset()
    plain = model(left, right)
    known = np.isfinite(plain.depth)
    if not known.any():
        return {}
    depth_m = max(float(np.median(plain.depth[known])) - _AHEAD_M, _NEAREST_M)
    disparity_px = rig.focal_px * rig.baseline_m / depth_m + rig.disparity_at_infinity_px
    curve = _curve(cv2.boundingRect(known.view(np.uint8)), disparity_px, np.random.default_rng(seed))
    scores = {}
    for name, (width_m, colour) in THINGS.items():
        width_px = rig.focal_px * width_m / depth_m
        covers = [_cover(curve - (shift, 0), width_px, left.shape) for shift in (0, disparity_px)]
        pair = [
            (eye + cover[..., None] * (np.array(colour) - eye)).round().astype(np.uint8)
            for eye, cover in zip((left, right), covers, strict=True)
        ]
        model.reset()
        error = np.abs(model(*pair).depth[covers[0] >= 0.5] / depth_m - 1)
        scores[name] = ThinScore(float(np.mean(error <= _TOLERANCE)), float(np.mean(error > _TOLERANCE)))
    return scores


def _curve(box: "cv2.typing.Rect", disparity_px: float, random: np.random.Generator) -> np.ndarray:
    """An S from the top of the box to its bottom, which both eyes see."""
    x, y, width, height = box
    x, width = x + max(disparity_px, 0), width - abs(disparity_px)  # type: ignore[assignment]
    along = np.linspace(0.1, 0.9, 200)
    across = 0.5 + random.uniform(-0.4, 0.4) * (along - 0.5) + 0.15 * np.sin(6 * along + random.uniform(0, 6))
    return np.column_stack([x + width * across, y + height * along])


def _cover(curve: np.ndarray, width_px: float, shape: tuple[int, ...]) -> np.ndarray:
    """The share of each pixel, from a drawing four times as fine."""
    fine = np.zeros((4 * shape[0], 4 * shape[1]), np.uint8)
    points = ((curve + 0.5) * 4 - 0.5).round().astype(np.int32)
    cv2.polylines(fine, [points], False, (255,), max(1, round(4 * width_px)))
    return cv2.resize(fine, shape[1::-1], interpolation=cv2.INTER_AREA) / 255
