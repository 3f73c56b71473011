"""OpenCV's SGBM on rectified pairs: a peer, and a reference that owes nothing to our networks."""

import cv2
import numpy as np

from surgical_perception.evaluation.match_peers import dis_flow, equalised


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


def sgbm_to_the_edges(left: np.ndarray, right: np.ndarray, lowest: int = 0) -> np.ndarray:
    """SGBM leaves as many columns empty as it searches, so it gets some to spare."""
    count = 16 * (left.shape[1] // 100 + 1)
    before, after = max(lowest + count, 0), max(-lowest, 0)
    padded = [np.pad(x, ((0, 0), (before, after), (0, 0))) for x in (left, right)]
    return sgbm_disparity(padded[0], padded[1], lowest, count)[:, before : before + left.shape[1]]


def checked_disparity(left: np.ndarray, right: np.ndarray, lowest: int = 0) -> np.ndarray:
    """SGBM with the rig's vertical error taken out, kept only where optical flow agrees with it."""
    flow = dis_flow(equalised(left), equalised(right))
    lit = cv2.erode((left.max(axis=2) > 30).astype(np.uint8), np.ones((9, 9), np.uint8)) > 0
    shift = np.array([[1, 0, 0], [0, 1, -np.median(flow[lit, 1]) if lit.any() else 0]])
    disparity = sgbm_to_the_edges(left, cv2.warpAffine(right, shift, left.shape[1::-1]), lowest)
    return np.where(lit & (np.abs(disparity + flow[..., 0]) < 1), disparity, np.float32("nan"))
