import json

import pytest
from command import run

pytest.importorskip("evo")


def test_a_scared_sequence_is_scored_in_the_rectified_camera(scared_root, tmp_path):
    run("evaluate", "pose", scared_root / "dataset_1/keyframe_1", "--json", tmp_path / "scores.json")
    (score,) = json.loads((tmp_path / "scores.json").read_text())
    assert score["posed"] == 1 and score["worst_mm"] < 0.1 * score["path_mm"]


def test_a_source_without_true_poses_is_refused(serv_ct_root):
    assert "has no true poses; give --still" in run(
        "evaluate", "pose", serv_ct_root / "Experiment_1", status=1
    )
