"""Frames with a depth to score against or learn from, by the best reference that a source has."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.lens import rectified_image
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.evaluation.sgbm import checked_disparity
from surgical_perception.perception.rig_check import depth_from_disparity
from surgical_perception.sources import Frame, open_source
from surgical_perception.sources.images import read_depth_png, read_image

CT_SURFACE = "ct_surface_mm.xyz"


def frames_with_depth(name: str | Path) -> Iterator[Frame]:
    folder = Path(name).expanduser()
    if (folder / "depth.png").is_file():
        image = read_image(folder / "color.png")  # C3VD's layout, in 1/256 mm.
        yield Frame(
            image, 0.0, folder.name, depth_m=read_depth_png(folder / "depth.png", 1 / 256e3, image.shape[:2])
        )
        return
    source = open_source(name, truth=True)
    for frame in source:
        if frame.depth_m is not None:
            yield frame
        elif source.calibration and (folder / CT_SURFACE).is_file():
            yield replace(frame, depth_m=ct_depth(folder / CT_SURFACE, source.calibration))
        elif source.rig and frame.right is not None:
            yield _by_sgbm(frame, frame.right, source.rig)
        else:
            raise UserError(
                f"{name} has no depth to compare with; give calibrated stereo pairs or true depth"
            )


def ct_depth(file: Path, camera: Calibration) -> np.ndarray:
    """Sparse depth in the raw image, from points in millimetres in that camera's frame."""
    points = np.loadtxt(file, ndmin=2)[:, :3] / 1000
    points = points[np.argsort(-points[:, 2])]  # The nearest is written last.
    pixels = (
        cv2.projectPoints(points, np.zeros(3), np.zeros(3), camera.K, camera.D)[0][:, 0].round().astype(int)
    )
    seen = ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(axis=1)
    depth = np.full((camera.height, camera.width), np.nan, np.float32)
    depth[pixels[seen, 1], pixels[seen, 0]] = points[seen, 2]
    return depth


def _by_sgbm(frame: Frame, right: np.ndarray, rig: StereoCalibration) -> Frame:
    left, right = rectified_image(frame.image, rig.left), rectified_image(right, rig.right)
    depth_m = depth_from_disparity(rig, checked_disparity(left, right, round(rig.disparity_at_infinity_px)))
    return replace(frame, image=left, right=right, depth_m=depth_m)
