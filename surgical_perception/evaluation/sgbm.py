"""OpenCV's SGBM on rectified pairs: a peer, and a reference that owes nothing to our networks."""

import cv2
import numpy as np

from surgical_perception.evaluation.match_peers import dis_flow, equalised

_WIDE_SHARE = 0.35  # A reference must also reach tissue that is close to the lens.
_MIN_AGREEING = 0.1  # of the lit image. A few pixels agree by chance.


def sgbm_disparity(left: np.ndarray, right: np.ndarray, lowest: int = 0, count: int = 192) -> np.ndarray:
    """Pixels, NaN where SGBM gives none."""
    block = 5
    matcher = cv2.StereoSGBM.create(
        minDisparity=lowest,
        numDisparities=count,
        blockSize=block,
        P1=8 * 3 * block**2,
        P2=32 * 3 * block**2,
        disp12MaxDiff=1,
        uniquenessRatio=5,
        speckleWindowSize=100,
        speckleRange=2,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    sixteenths = matcher.compute(left, right)
    return np.where(sixteenths > 16 * lowest, sixteenths.astype(np.float32) / 16, np.float32("nan"))


def sgbm_to_the_edges(
    left: np.ndarray, right: np.ndarray, lowest: int = 0, share: float = 0.16
) -> np.ndarray:
    """It searches over that share of the width. As it leaves so many columns empty, it gets some to spare."""
    count = 16 * (int(share * left.shape[1]) // 16 + 1)
    before, after = max(lowest + count, 0), max(-lowest, 0)
    padded = [np.pad(x, ((0, 0), (before, after), (0, 0))) for x in (left, right)]
    return sgbm_disparity(padded[0], padded[1], lowest, count)[:, before : before + left.shape[1]]


def checked_disparity(left: np.ndarray, right: np.ndarray, lowest: int = 0) -> np.ndarray:
    """SGBM with the rig's vertical error taken out, kept only where optical flow agrees with it."""
    lit = cv2.erode((left.max(axis=2) > 30).astype(np.uint8), np.ones((9, 9), np.uint8)) > 0
    rough = sgbm_to_the_edges(left, right, lowest, _WIDE_SHARE)
    if not (known := lit & np.isfinite(rough)).any():
        return np.full_like(rough, np.nan)
    typical_px = round(float(np.median(rough[known])))  # Optical flow does not reach far by itself.
    flow = dis_flow(equalised(left), equalised(_shifted(right, typical_px, 0)))
    level = _shifted(right, 0, -np.median(flow[lit, 1]))
    disparity = sgbm_to_the_edges(left, level, lowest, _WIDE_SHARE)
    agrees = lit & (np.abs(disparity - typical_px + flow[..., 0]) < 1)
    return np.where(agrees & (agrees.sum() > _MIN_AGREEING * lit.sum()), disparity, np.float32("nan"))


def _shifted(image: np.ndarray, x: float, y: float) -> np.ndarray:
    return cv2.warpAffine(image, np.array([[1.0, 0, x], [0, 1, y]]), image.shape[1::-1])
