"""Release 0.1.0's files open whole, and programs that follow its manual still run."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from patterns import RUNS, pattern
from safetensors.torch import load_file
from typer.testing import CliRunner

from surgical_perception import Matcher, MonoDepth, StereoDepth, Tracker
from surgical_perception.cli.main import app
from surgical_perception.runtime.matcher_weights import load_matcher_network
from surgical_perception.runtime.weights import load_depth_network
from surgical_perception.sources import open_source


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """The release's files are in the working folder."""
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return dict(np.load("expected.npz"))


def command(line):
    assert CliRunner().invoke(app, line.split(), catch_exceptions=False).exit_code == 0


@pytest.mark.parametrize("bag", ["sqlite3", "mcap"])
def test_its_bags_open_whole(expected, bag):
    frames = list(open_source(bag, stereo=True, truth=True))
    assert [frame.time_s for frame in frames] == [0, 0.04, 0.08]
    for frame in frames:
        np.testing.assert_array_equal([frame.rig.left.P, frame.rig.right.P], expected["P"])
        for name in ("image", "right", "depth_m", "pose"):
            np.testing.assert_allclose(getattr(frame, name), expected[name], atol=1e-6)


def test_its_depth_weights_give_the_same_depth_in_metres_for_their_camera(expected):
    network, _ = load_depth_network("depth/last.safetensors")
    image = torch.from_numpy(expected["image"]).permute(2, 0, 1)[None] / 255
    depth = network(torch.nn.functional.interpolate(image, 224)).detach()
    np.testing.assert_allclose(depth, expected["network_depth"], rtol=1e-4)
    model = MonoDepth(open_source("sqlite3").calibration, weights="depth/last.safetensors")
    result = model(expected["image"])
    assert result.is_metric and np.nanmedian(result.depth) == pytest.approx(np.median(depth), rel=0.02)


def test_its_matcher_weights_open_whole(expected):
    tensors = load_matcher_network("matcher/last.safetensors")[0].state_dict()
    for name, stored in load_file("matcher/last.safetensors").items():
        assert torch.equal(tensors[name], stored)


@pytest.mark.parametrize("run", ["depth", "matcher"])
def test_its_runs_go_on_with_their_weights_and_their_optimiser(expected, run):
    command(f"{RUNS[run]} --steps 2")
    assert [json.loads(row)["step"] for row in Path(run, "log.jsonl").read_text().splitlines()] == [1, 2]
    saved = torch.load(f"{run}/checkpoint.pt", weights_only=True)
    for name, tensor in saved["state"].items():
        if name.endswith((".weight", ".bias", ".a", ".b")):
            torch.testing.assert_close(tensor, pattern(name, tensor), rtol=0, atol=1e-5)
    for state in saved["optimiser"].values():
        assert state["step"] == 2
        assert (state["exp_avg_sq"] >= 0.99 * pattern("exp_avg_sq", state["exp_avg_sq"]).abs()).all()


def test_the_python_of_its_manual(expected):
    left, right, rig = expected["image"], expected["right"], open_source("sqlite3").rig
    options = {"device": "cpu", "weights": None, "compile": False, "working_px": 128}
    stereo_options = {**options, "backbone": None, "max_vertical_error": 0.01}

    stereo = StereoDepth(rig, **stereo_options)(left, right)
    assert np.nanmedian(np.abs(stereo.depth / expected["depth_m"] - 1)) < 0.03 and stereo.image is left
    np.testing.assert_allclose(stereo.depth, rig.focal_px * rig.baseline_m / stereo.disparity, rtol=1e-4)
    assert not stereo.confidence[np.isnan(stereo.depth)].any()
    check = stereo.check
    assert check.vertical_px < 1 and not (check.swapped or check.warning or check.problem)

    matches = Matcher(**options)(left, np.roll(left, 4, axis=1), max_matches=20)
    assert np.median(matches.points_b - matches.points_a, axis=0) == pytest.approx([4, 0], abs=0.2)
    assert (np.diff(matches.scores) <= 0).all()

    tracker = Tracker(rig, max_tracks=30, **stereo_options)
    first, second = tracker(left, right), tracker(left, right)
    kept = second.ages == 1
    assert kept.sum() > 10 and set(second.ids[kept]) <= set(first.ids) and np.isnan(first.points_prev).all()
    np.testing.assert_allclose(second.points[kept], second.points_prev[kept], atol=0.2)
    disparities = second.points[:, 0] - second.points_right[:, 0]
    np.testing.assert_allclose(second.xyz[:, 2], rig.focal_px * rig.baseline_m / disparities, rtol=1e-3)
    tracker.reset()
    assert not tracker(left, right).ages.any()


def test_the_depth_folder_holds_nothing_but_a_npy_for_each_frame(expected):
    command("depth sqlite3 --out out --mode stereo")
    depths = [np.load(file) for file in sorted(Path("out/depth").iterdir())]
    assert len(depths) == 3 and Path("out/preview.mp4").is_file()
    assert np.nanmedian(np.abs(depths / expected["depth_m"] - 1)) < 0.03
