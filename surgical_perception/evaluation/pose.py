"""Runs our odometry over frames with true poses, and ORB-SLAM3 on our depth of the same frames."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from surgical_perception.evaluation import orb_slam
from surgical_perception.evaluation.trajectories import PoseScore, score_poses
from surgical_perception.perception.pipeline import Pipeline
from surgical_perception.sources.frame import Frame
from surgical_perception.sources.truth import rectified_truth


def score_sequence(
    pipeline: Pipeline, frames: Iterable[Frame], rate_hz: float, with_orb_slam: bool
) -> dict[str, PoseScore]:
    """By method. For ORB-SLAM3, the pipeline needs depth and instruments too."""
    poses, truths = [], []
    pipeline.reset()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for index, frame in enumerate(frames):
            assert frame.rig
            pipeline.calibration = frame.rig
            result = pipeline(frame.image, frame.right)
            poses.append(result.pose)
            truths.append(rectified_truth(frame).pose)
            if with_orb_slam:
                tissue = np.where(result.instruments, np.float32("nan"), result.depth)
                orb_slam.write_settings(folder, frame.rig, rate_hz)
                orb_slam.write_frame(
                    folder, index, frame.time_s, result.image, image=result.depth, tissue=tissue
                )
        scores = {"ours": score_poses(poses, truths)}
        for depth in ("image", "tissue") if with_orb_slam else ():
            scores[f"ORB-SLAM3 on depth/{depth}"] = score_poses(orb_slam.run_orb_slam(folder, depth), truths)
    return scores
