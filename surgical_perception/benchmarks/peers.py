"""OpenCV's ways to do each job, at the size that we refine at. Each gives one array for a pair of images."""

from collections.abc import Callable

import cv2
import numpy as np

from surgical_perception.camera.lens import rectified_image
from surgical_perception.camera.limits import WORKING_PX
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.camera.working_size import working_size
from surgical_perception.evaluation.match_peers import corners, dis_flow, equalised, klt_step, sift
from surgical_perception.evaluation.sgbm import sgbm_disparity

Peer = Callable[[np.ndarray, np.ndarray], np.ndarray]
Disparity = Callable[[np.ndarray, np.ndarray, float], np.ndarray]  # of two views, given that at infinity

_SGBM_DISPARITIES = 96
_LEAST_PNP_POINTS, _PNP_AGREES_PX = 6, 2.0


def by_sgbm(left: np.ndarray, right: np.ndarray, at_infinity_px: float) -> np.ndarray:
    return sgbm_disparity(left, right, round(at_infinity_px), _SGBM_DISPARITIES)


def by_dis(left: np.ndarray, right: np.ndarray, _: float) -> np.ndarray:
    return -dis_flow(*(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (left, right)))[..., 0]


def stereo_depth(rig: StereoCalibration, disparity: Disparity, px: int = WORKING_PX) -> Peer:
    def run(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        _, depth = _small_view_and_depth(rig, left, right, disparity, px)
        return cv2.resize(depth, (rig.width, rig.height))

    return run


def sift_matches(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    ours, theirs = _shrunk(a), _shrunk(b)
    found, scale = sift(ours, theirs), _scale(ours, a)
    return np.hstack([found.points_a / scale, found.points_b / scale])


def klt_tracks() -> Peer:
    greys: list[np.ndarray] = []

    def run(image: np.ndarray, _: np.ndarray) -> np.ndarray:
        greys[:] = [*greys[-1:], equalised(_shrunk(image))]
        return klt_step(greys[-1], greys[0], corners(greys[-1]))[0]

    return run


def depth_and_tracks(rig: StereoCalibration) -> Peer:
    depth, tracks = stereo_depth(rig, by_dis), klt_tracks()

    def run(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        tracks(left, right)
        return depth(left, right)

    return run


def klt_anchors(points: np.ndarray) -> Peer:
    """From frame to frame. One that is not found again on the way back stays where it was."""
    greys: list[np.ndarray] = []

    def run(image: np.ndarray, _: np.ndarray) -> np.ndarray:
        nonlocal points
        greys[:] = [*greys[-1:], equalised(_shrunk(image))]
        scale = _scale(greys[-1], image)
        moved, miss = klt_step(greys[0], greys[-1], points * scale)
        points = np.where(np.isfinite(miss)[:, None], moved / scale, points)
        return points

    return run


def dis_anchors(points: np.ndarray) -> Peer:
    """From the first frame, with the flow back that would tell which are hidden."""
    greys: list[np.ndarray] = []

    def run(image: np.ndarray, _: np.ndarray) -> np.ndarray:
        greys[:] = [*greys[:1], equalised(_shrunk(image))]
        scale = _scale(greys[-1], image)
        start = points * scale
        there = start + _sampled(dis_flow(greys[0], greys[-1]), start)
        back = there + _sampled(dis_flow(greys[-1], greys[0]), there)
        return np.column_stack([there / scale, np.hypot(*(back - start).T)])

    return run


def pnp_pose(rig: StereoCalibration) -> Peer:
    """KLT follows corners with SGBM's depth into the next frame, and solvePnPRansac gives the step."""
    views: list[tuple[np.ndarray, np.ndarray]] = []
    pose = np.eye(4)

    def run(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        nonlocal pose
        view, depth = _small_view_and_depth(rig, left, right, by_sgbm, WORKING_PX)
        views[:] = [*views[-1:], (equalised(view), depth)]
        (before, depth), (now, _) = views[0], views[-1]
        points = corners(before)
        there, miss = klt_step(before, now, points)
        x, y = points.astype(int).T
        usable = np.isfinite(miss) & (depth[y, x] > 0) & np.isfinite(depth[y, x])
        if np.count_nonzero(usable) < _LEAST_PNP_POINTS:
            return pose
        camera = np.diag([*_scale(view, left), 1]) @ rig.left.P[:, :3]
        rays = np.column_stack([points, np.ones(len(points))]) @ np.linalg.inv(camera).T
        found, turn, shift, _ = cv2.solvePnPRansac(
            (rays * depth[y, x, None])[usable], there[usable], camera, None, reprojectionError=_PNP_AGREES_PX
        )
        if found:
            pose = pose @ np.linalg.inv(np.block([[cv2.Rodrigues(turn)[0], shift], [np.eye(4)[3:]]]))
        return pose

    return run


def _small_view_and_depth(
    rig: StereoCalibration, left: np.ndarray, right: np.ndarray, disparity: Disparity, px: int
) -> tuple[np.ndarray, np.ndarray]:
    ours, theirs = (_shrunk(rectified_image(*eye), px) for eye in ((left, rig.left), (right, rig.right)))
    scale = ours.shape[1] / rig.width
    at_infinity_px = rig.disparity_at_infinity_px * scale
    parallax = disparity(ours, theirs, at_infinity_px) - at_infinity_px
    return ours, cv2.divide(rig.focal_px * rig.baseline_m * scale, parallax)


def _shrunk(image: np.ndarray, px: int = WORKING_PX) -> np.ndarray:
    size = working_size(image.shape, px)
    return image if size == image.shape[:2] else cv2.resize(image, size[::-1])


def _scale(small: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(small.shape[1::-1], whole.shape[1::-1], dtype=np.float32)


def _sampled(flow: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.remap(flow, points[None], None, cv2.INTER_LINEAR)[0]
