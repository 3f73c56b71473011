"""Fills the holes in stereo depth with monocular depth, for display. The result is partly a guess."""

import cv2
import numpy as np

_FIT_PX = 160


def fill_holes(depth: np.ndarray, relative_depth: np.ndarray) -> np.ndarray:
    """Each hole gets `relative_depth`, scaled to meet the depth around it. Known depth is unchanged."""
    step = 1 + max(depth.shape) // _FIT_PX
    log_scale = np.log(
        depth[step // 2 :: step, step // 2 :: step] / relative_depth[step // 2 :: step, step // 2 :: step]
    )
    known = np.isfinite(log_scale)
    if not known.any():
        return depth.copy()
    scale = np.exp(_spread_inwards(np.where(known, log_scale, 0), known.astype(np.float32)))
    guess = relative_depth * cv2.resize(scale, depth.shape[::-1])
    return np.where(np.isnan(depth), guess, depth)


def _spread_inwards(weighted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Where a level of the pyramid has no values, those of the next coarser one."""
    if max(weights.shape) <= 2:
        return np.full_like(weighted, weighted.sum() / weights.sum())
    coarser = _spread_inwards(cv2.pyrDown(weighted), cv2.pyrDown(weights))
    trust = np.minimum(2 * weights, 1)
    own = weighted / np.maximum(weights, 1e-12)
    return trust * own + (1 - trust) * cv2.resize(coarser, weights.shape[::-1])
