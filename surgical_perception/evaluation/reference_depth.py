"""Frames with a depth to score against or learn from, by the best reference that a source has."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.disparity import depth_from_disparity
from surgical_perception.camera.lens import project, rectified_image
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.evaluation.sgbm import checked_disparity
from surgical_perception.sources import Frame, Source, open_source
from surgical_perception.sources.images import read_depth_png, read_image

CT_SURFACE = "ct_surface_mm.xyz"


def frames_with_depth(name: str | Path, **camera_options: Any) -> Iterator[Frame]:
    folder = Path(name).expanduser()
    if (folder / "depth.png").is_file():
        image = read_image(folder / "color.png")  # C3VD's layout, in 1/256 mm.
        yield Frame(
            image, 0.0, folder.name, depth_m=read_depth_png(folder / "depth.png", 1 / 256e3, image.shape[:2])
        )
        return
    source = open_source(name, truth=True, **camera_options)
    for frame in frames_with_truth(source, folder):
        if frame.depth_m is not None:
            yield frame
        elif frame.right is not None and (rig := frame.rig):
            yield _by_sgbm(frame, frame.right, rig)
        else:
            fix = frame.camera.problem or "give calibrated stereo pairs or true depth"
            raise UserError(f"{name} has no depth to compare with; {fix}")


def frames_with_truth(source: Source, folder: Path) -> Iterator[Frame]:
    """A source with no truth of its own gets that of the CT surface in its folder, if there is one."""
    file = folder / CT_SURFACE
    if source.has_truth or not file.is_file() or not source.calibration:
        return iter(source)
    depth_m = ct_depth(file, source.calibration)
    return (replace(frame, depth_m=depth_m) for frame in source)


def ct_depth(file: Path, camera: Calibration) -> np.ndarray:
    """Sparse depth in the raw image, from points in millimetres in that camera's frame."""
    try:
        points = np.loadtxt(file, ndmin=2, usecols=(0, 1, 2), encoding="utf-8-sig") / 1000
    except ValueError as error:
        raise UserError(f"{file} must be lines of x y z, in millimetres ({error})") from error
    points = points[points[:, 2] > 0]
    if not len(points):
        raise UserError(f"{file} has no point in front of the camera; give x y z in the left camera's frame")
    points = points[np.argsort(-points[:, 2])]  # The nearest is written last.
    pixels = project(camera, points).round().astype(int)
    seen = ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(axis=1)
    depth = np.full((camera.height, camera.width), np.nan, np.float32)
    depth[pixels[seen, 1], pixels[seen, 0]] = points[seen, 2]
    return depth


def _by_sgbm(frame: Frame, right: np.ndarray, rig: StereoCalibration) -> Frame:
    left, right = rectified_image(frame.image, rig.left), rectified_image(right, rig.right)
    depth_m = depth_from_disparity(rig, checked_disparity(left, right, round(rig.disparity_at_infinity_px)))
    return replace(frame, image=left, right=right, depth_m=depth_m)
