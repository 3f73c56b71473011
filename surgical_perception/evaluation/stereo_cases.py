"""The stereo pairs of a source, each with its rig and whatever truth there is."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.evaluation.reference_depth import frames_with_truth
from surgical_perception.evaluation.stereo import true_disparity
from surgical_perception.sources import Frame, open_source
from surgical_perception.sources.rendered import RenderedSource
from surgical_perception.sources.scared import ScaredSource


@dataclass(frozen=True)
class StereoCase:
    rig: StereoCalibration
    left: np.ndarray
    right: np.ndarray
    truth: np.ndarray | None  # Disparity in the rectified left view, where both eyes see the point.


def stereo_cases(path: Path, scenes: int) -> Iterator[StereoCase]:
    """Of SCARED, whole or in part, the keyframes: the truth of its videos drifts with the robot."""
    if str(path) == "rendered":
        for index in range(scenes):
            scene = RenderedSource(1000 + index, frame_count=1, stereo=True)
            yield _case(path, next(iter(scene)))
        return
    above = ("", "keyframe_*/", "dataset_*/keyframe_*/")
    stills = sorted(file for folder in above for file in path.glob(f"{folder}left_depth_map.tiff"))
    for file in stills:
        yield _case(path, ScaredSource(file.parent).keyframe())
    if stills:
        return
    for folder in sorted(path.glob("Experiment_[0-9]")) or [path]:
        source = open_source(folder, stereo=True, truth=True)
        for frame in frames_with_truth(source, folder):
            yield _case(folder, frame)


def _case(path: Path, frame: Frame) -> StereoCase:
    if (rig := frame.rig) is None or frame.right is None:
        raise UserError(frame.camera.problem or f"{path} has no stereo calibration; put one in its folder")
    depth_m = frame.depth_m
    if depth_m is not None and frame.occluded is not None:
        depth_m = np.where(frame.occluded, np.float32("nan"), depth_m)
    return StereoCase(
        rig, frame.image, frame.right, None if depth_m is None else true_disparity(rig, depth_m)
    )
