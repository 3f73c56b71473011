"""OpenCV's matchers, each after CLAHE, behind the interface of ours."""

from collections.abc import Callable

import cv2
import numpy as np

from surgical_perception.perception.matches import Matches

Match = Callable[[np.ndarray, np.ndarray], Matches]

MAX_MATCHES = 1024
_ROUND_TRIP_PX = 1.0


def equalised(image: np.ndarray) -> np.ndarray:
    return cv2.createCLAHE(3.0).apply(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))


def dis_flow(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between equalised images."""
    return cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(a, b, None)  # type: ignore[call-overload]


def corners(grey: np.ndarray) -> np.ndarray:
    lit = cv2.erode((grey > 30).astype(np.uint8), np.ones((11, 11), np.uint8))
    found = cv2.goodFeaturesToTrack(grey, MAX_MATCHES, 0.005, max(grey.shape) / 80, mask=lit)
    return np.empty((0, 2), np.float32) if found is None else found.reshape(-1, 2)


def klt_step(a: np.ndarray, b: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the points go, and how far from them the way back ends: infinite for a lost one."""
    if not len(points):
        return points, np.empty(0)
    there, found, _ = cv2.calcOpticalFlowPyrLK(a, b, points, None)
    back, returned, _ = cv2.calcOpticalFlowPyrLK(b, a, there, None)
    miss = np.linalg.norm(back - points, axis=1)
    return there, np.where(np.logical_and(found, returned).ravel() & (miss < _ROUND_TRIP_PX), miss, np.inf)


def sift(a: np.ndarray, b: np.ndarray) -> Matches:
    return _by_descriptors(cv2.SIFT.create(MAX_MATCHES), cv2.NORM_L2, a, b)


def orb(a: np.ndarray, b: np.ndarray) -> Matches:
    return _by_descriptors(cv2.ORB.create(MAX_MATCHES), cv2.NORM_HAMMING, a, b)


def dis(a: np.ndarray, b: np.ndarray) -> Matches:
    a, b = equalised(a), equalised(b)
    points = corners(a)
    x, y = points.astype(int).T
    there = points + dis_flow(a, b)[y, x]
    x, y = there.round().clip(0, np.array(b.shape[::-1]) - 1).astype(int).T
    miss = np.linalg.norm(there + dis_flow(b, a)[y, x] - points, axis=1)
    return _best_first(points, there, 1 - miss / _ROUND_TRIP_PX)


def klt(a: np.ndarray, b: np.ndarray) -> Matches:
    a, b = equalised(a), equalised(b)
    points = corners(a)
    there, miss = klt_step(a, b, points)
    return _best_first(points, there, 1 - miss / _ROUND_TRIP_PX)


PEERS: dict[str, Match] = {"SIFT": sift, "ORB": orb, "DIS": dis, "KLT": klt}


def _by_descriptors(detector: cv2.Feature2D, norm: int, a: np.ndarray, b: np.ndarray) -> Matches:
    """With Lowe's ratio test at 0.8."""
    (keys_a, ours), (keys_b, theirs) = (detector.detectAndCompute(equalised(x), None) for x in (a, b))
    pairs = cv2.BFMatcher(norm).knnMatch(ours, theirs, k=2) if keys_a and len(keys_b) > 1 else ()
    rows = [
        (*keys_a[best.queryIdx].pt, *keys_b[best.trainIdx].pt, 0.8 - best.distance / (second.distance + 1e-9))
        for best, second in pairs
    ]
    table = np.array(rows, np.float32).reshape(-1, 5)
    return _best_first(table[:, :2], table[:, 2:4], table[:, 4])


def _best_first(points_a: np.ndarray, points_b: np.ndarray, scores: np.ndarray) -> Matches:
    order = np.argsort(-scores)[: min((scores > 0).sum(), MAX_MATCHES)]
    return Matches(points_a[order], points_b[order], scores[order])
