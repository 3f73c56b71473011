"""Reference depth for rectified pairs from OpenCV's SGBM, which owes nothing to our networks."""

import cv2
import numpy as np


def sgbm_disparity(left: np.ndarray, right: np.ndarray, disparities: int = 192) -> np.ndarray:
    """Pixels, NaN where SGBM gives none."""
    block = 5
    matcher = cv2.StereoSGBM.create(
        numDisparities=disparities,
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
    return np.where(sixteenths > 0, sixteenths.astype(np.float32) / 16, np.float32("nan"))


def checked_disparity(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """SGBM with the rig's vertical error taken out, kept only where optical flow agrees with it."""
    greys = [cv2.createCLAHE(3.0).apply(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY)) for x in (left, right)]
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(greys[0], greys[1], None)  # type: ignore[call-overload]
    lit = cv2.erode((left.max(axis=2) > 30).astype(np.uint8), np.ones((9, 9), np.uint8)) > 0
    shift = np.array([[1, 0, 0], [0, 1, -np.median(flow[lit, 1]) if lit.any() else 0]])
    right = cv2.warpAffine(right, shift, left.shape[1::-1])
    # SGBM leaves the first columns empty, so it gets some to spare.
    spare = 16 * (left.shape[1] // 100 + 1)
    padded = [np.pad(x, ((0, 0), (spare, 0), (0, 0))) for x in (left, right)]
    disparity = sgbm_disparity(padded[0], padded[1], spare)[:, spare:]
    return np.where(lit & (np.abs(disparity + flow[..., 0]) < 1), disparity, np.float32("nan"))
