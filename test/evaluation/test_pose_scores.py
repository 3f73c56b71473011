import numpy as np
import pytest

from surgical_perception import Pipeline
from surgical_perception.evaluation.anchors_in_metres import score_metres
from surgical_perception.sources.rendered_operation import RenderedOperation


@pytest.fixture(scope="module")
def scene():
    return RenderedOperation(23, 320, 256, frame_count=6, reach=0.1, breath_mm=2, to_and_fro=True)


@pytest.fixture(scope="module")
def pipeline(scene):
    return Pipeline(scene.rig, ["anchors", "pose", "depth", "instruments"], "cpu")


def at(x_mm, y_mm):
    pose = np.eye(4)
    pose[:2, 3] = x_mm / 1000, y_mm / 1000
    return pose


def test_a_trajectory_is_scored_in_any_frame_but_at_its_own_scale():
    pytest.importorskip("evo")
    from surgical_perception.evaluation.trajectories import score_poses

    corners = [(10, 0), (0, 10), (-10, 0), (0, -10)]
    truths, elsewhere = [at(*corner) for corner in corners], at(5, 7)[[1, 2, 0, 3]]
    assert score_poses([elsewhere @ pose for pose in truths], truths).worst_mm < 1e-6
    large = score_poses([*(at(1.1 * x, 1.1 * y) for x, y in corners), None], [*truths, at(0, 0)])
    assert (large.posed, large.ate_mm, large.worst_mm) == pytest.approx((0.8, 1, 2))
    assert score_poses([at(0, 0), at(3, 4)], [at(0, 0)] * 2).worst_mm == pytest.approx(5)


def test_anchors_keep_their_metres_on_breathing_tissue(pipeline, scene):
    score = score_metres(pipeline, scene, scene)
    assert score.median_mm < 0.5 and score.distance_percent < 2 and score.called_visible > 0.6
    frozen = score_metres(pipeline, scene, [next(iter(scene))] * 4)
    assert frozen.median_mm > 1


def test_orb_slam_follows_the_camera_on_our_depth(pipeline, scene):
    pytest.importorskip("evo")
    pytest.importorskip("pyorbslam3", exc_type=ImportError)
    from surgical_perception.evaluation.pose import score_sequence

    scores = score_sequence(pipeline, scene, 25, with_orb_slam=True)
    assert list(scores) == ["ours", "ORB-SLAM3 on depth/image", "ORB-SLAM3 on depth/tissue"]
    assert all(score.posed > 0.8 and score.worst_mm < score.path_mm for score in scores.values()), scores
