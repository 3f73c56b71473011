"""Depth for instruments that were only outlined: a shaft's shape, and a place just in front of the tissue."""

import cv2
import numpy as np
import torch
from torch import Tensor

from surgical_perception.perception.fill import fill_holes
from surgical_perception.sources.render.dice import Dice

_BLUR_PX = 15  # How far a coarse estimate smears depth across an outline.
_SMALLEST_AREA_PX = 40
_TIP_GAP, _LEAST_GAP = 0.05, 0.03  # In log depth.
_SHAPE_TRUST = 0.6  # Against the coarse estimate.
_USUAL_APPROACH = 1.0  # The growth of inverse depth along a shaft that spans the image.


def with_shafts(log_depth: np.ndarray, is_instrument: np.ndarray, field: np.ndarray) -> np.ndarray:
    """A coarse estimate, made to step at each instrument's outline and to come nearer along its shaft."""
    margin = np.ones((_BLUR_PX, _BLUR_PX), np.uint8)
    is_tissue = field & (cv2.dilate(is_instrument.astype(np.uint8), margin) == 0)
    if not is_tissue.any():
        return np.full_like(log_depth, np.nan)
    known = np.where(is_tissue, np.exp(log_depth), np.float32("nan"))
    tissue = np.log(fill_holes(known, np.ones_like(known)))

    rim = cv2.erode(field.astype(np.uint8), margin, borderValue=0) == 0
    half_widths = _distance_to(field & ~is_instrument)
    count, parts = cv2.connectedComponents((is_instrument & field).astype(np.uint8))
    result = tissue.copy()
    for number in range(1, count):
        part = parts == number
        shaped = tissue[part] - _TIP_GAP
        if part.sum() >= _SMALLEST_AREA_PX and (part & rim).any() and (part & ~rim).any():
            shaped = _shaft(_distance_to(part & rim)[part] / len(part), half_widths[part], tissue[part])
        blended = _SHAPE_TRUST * shaped + (1 - _SHAPE_TRUST) * log_depth[part]
        result[part] = np.minimum(blended, tissue[part] - _LEAST_GAP)
    return np.where(field, result, np.float32("nan"))


def _shaft(from_rim: np.ndarray, half_widths: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """Along a straight shaft's image, inverse depth grows evenly, as the width does."""
    along = 1 - from_rim / from_rim.max()
    # The first third is jaws, whose width says nothing.
    middle, end = (half_widths[np.abs(along - at) < 0.15].max(initial=1) for at in (0.45, 0.85))
    growth = (end - middle) / 0.4
    by_width = np.clip(growth / max(middle - 0.55 * growth, 1), 0, 1.5)
    approach = (by_width + _USUAL_APPROACH * from_rim.max()) / 2
    return np.median(tissue[along < 0.25]) - _TIP_GAP - np.log1p(approach * along)


def _distance_to(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 5)


def resting_on(dice: Dice, scene: Tensor, instrument: Tensor, cover: Tensor) -> Tensor:
    """The scene's log depth with an instrument's, of any scale, where that covers it. All are (B, 1, H, W).

    The instrument is pushed away until it touches the scene, and then lifted a little.
    """
    shown = cover > 0.5
    clearance = torch.where(shown, scene - instrument, torch.nan)[..., ::4, ::4].flatten(1)
    shift = clearance.nanquantile(0.1, dim=1) - dice.log_uniform(0.02, 0.25)
    placed = torch.minimum(instrument + shift.view(-1, 1, 1, 1), scene.nan_to_num(9) - _LEAST_GAP)
    return torch.where(shown, placed, scene)
