"""The benchmark's input: a short loop of the rendered scene, through a distorted rig like a da Vinci Xi's."""

from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from surgical_perception.camera.limits import MAX_ANCHORS
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.pictures import ring
from surgical_perception.sources import open_source
from surgical_perception.sources.images import write_image

Pair = tuple[np.ndarray, np.ndarray]

_LOOP = (0, 1, 2, 3, 2, 1)
_OUTLINE = "outline.csv"
_RENDERED_PX = 640  # Wider frames are enlarged, as rendering them would take minutes.


def write_clip(folder: Path, width: int, height: int, frame_count: int) -> None:
    """left/ and right/ with at least `frame_count` JPEGs each, the rig, and an outline of anchors."""
    from surgical_perception.sources.rendered import BASELINE_M, RenderedSource

    folder.mkdir()
    file = cv2.FileStorage(str(folder / "rig.yaml"), cv2.FILE_STORAGE_WRITE)
    for eye, centre in (("1", 0.466), ("2", 0.538)):
        focal_px = 0.81 * width
        file.write(f"M{eye}", np.array([[focal_px, 0, centre * width], [0, focal_px, height / 2], [0, 0, 1]]))
        file.write(f"D{eye}", np.array([[-0.02, 0, 0, 0, 0]]))
    file.write("R", np.eye(3))
    file.write("T", np.array([[-BASELINE_M, 0, 0]]))
    file.write("image_width", width)
    file.write("image_height", height)
    file.release()
    np.savetxt(folder / _OUTLINE, ring(width, height, MAX_ANCHORS), "%.2f", ",")

    rig, binning = StereoCalibration.load(folder), max(1, width // _RENDERED_PX)
    small = StereoCalibration(rig.left.binned(binning, binning), rig.right.binned(binning, binning))
    scene = RenderedSource(frame_count=24, stereo=True, rig=small)
    for index, frame in enumerate(islice(scene, max(_LOOP) + 1)):
        assert frame.right is not None
        for eye, view in (("left", frame.image), ("right", frame.right)):
            enlarged: np.ndarray = cv2.resize(view, (width, height))
            write_image(folder / eye / f"{index}.jpg", enlarged)
    for index in range(max(_LOOP) + 1, max(frame_count, len(_LOOP))):
        for eye in ("left", "right"):
            (folder / eye / f"{index}.jpg").symlink_to(f"{_LOOP[index % len(_LOOP)]}.jpg")


def read_outline(folder: Path) -> np.ndarray:
    return np.loadtxt(folder / _OUTLINE, np.float32, delimiter=",")


def read_loop(folder: Path) -> tuple[StereoCalibration, list[Pair]]:
    frames = islice(open_source(folder, stereo=True), len(_LOOP))
    return StereoCalibration.load(folder), [(x.image, x.right) for x in frames if x.right is not None]
