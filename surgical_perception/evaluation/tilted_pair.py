"""A stereo video with true poses, from one real pair: the rig tilts while a real instrument crosses."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from surgical_perception.camera.lens import rectified_image
from surgical_perception.sources.frame import Camera, Frame

_NOISE_LEVELS = 2.0
_INSTRUMENT_M = 0.035  # from the lens
_CROSSING = 0.6  # of the view's width


def tilted_pair(
    pair: Frame,
    instrument: tuple[np.ndarray, np.ndarray] | None = None,
    cover: float = 1 / 3,
    degrees: float = 4.0,
    frames: int = 40,
) -> Iterator[Frame]:
    """A turn about the baseline moves neither lens, so each eye's new view is a homography of its old one.

    `instrument` is a still and its mask. It is enlarged until it hides `cover` of the view half-way.
    """
    assert pair.rig and pair.right is not None
    rig, random = pair.rig.rectified(), np.random.default_rng(0)
    size = rig.width, rig.height
    views = rectified_image(pair.image, pair.rig.left), rectified_image(pair.right, pair.rig.right)
    disparity = rig.focal_px * rig.baseline_m / _INSTRUMENT_M + rig.disparity_at_infinity_px
    placed = instrument and _placing(instrument[1] > 0, size, cover)
    for index, share in enumerate(np.linspace(0, 1, frames)):
        pose, eyes = np.eye(4), []
        pose[:3, :3] = cv2.Rodrigues(np.array([math.radians(degrees) * share, 0, 0]))[0]
        for view, eye, left_px in zip(views, (rig.left, rig.right), (0, disparity), strict=True):
            image = cv2.warpPerspective(view, eye.K @ pose[:3, :3].T @ np.linalg.inv(eye.K), size)
            if instrument and placed is not None:
                moved = placed + np.array(
                    [[0, 0, (share - 0.5) * _CROSSING * rig.width - left_px], [0, 0, 0]]
                )
                hides = cv2.warpAffine((instrument[1] > 0) * np.float32(1), moved, size)
                image = cv2.blendLinear(cv2.warpAffine(instrument[0], moved, size), image, hides, 1 - hides)
            noise = random.standard_normal((*size[::-1], 1), np.float32) * _NOISE_LEVELS
            eyes.append((image + noise).round().clip(0, 255).astype(np.uint8))
        yield Frame(eyes[0], index / 25, f"{index:06d}", eyes[1], pose=pose, camera=Camera.of_rig(rig))


def _placing(mask: np.ndarray, size: tuple[int, int], cover: float) -> np.ndarray:
    """The affine map (2, 3) that centres the mask's thickest part, at the least zoom that hides enough."""
    inside = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)
    thickest = np.array(cv2.minMaxLoc(inside)[3])
    for zoom in np.geomspace(0.2, 40, 200):
        affine = np.column_stack([zoom * np.eye(2), np.array(size) / 2 - zoom * thickest])
        if cv2.warpAffine(mask.view(np.uint8), affine, size, flags=cv2.INTER_NEAREST).mean() >= cover:
            break
    return affine
