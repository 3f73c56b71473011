"""The table's arithmetic and shape. No test holds a speed."""

import re

import numpy as np
import pytest
from command import run, run_process

from surgical_perception.benchmarks.clip import read_loop, read_outline, write_clip
from surgical_perception.benchmarks.measurement import Trial
from surgical_perception.benchmarks.methods import build_method, methods_of
from surgical_perception.camera.lens import rectified_image

SMALL = ("--width", 256, "--height", 128, "--seconds", 0.05, "--no-compile")


def table(*arguments):
    header, *rows = (
        re.split(r" {2,}", line.strip())
        for line in run_process("benchmark", *arguments, *SMALL).splitlines()[1:]
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_each_row_is_measured_in_its_own_process_beside_its_peer():
    rows = table("track", "--through", "python", "--through", "cli")
    assert [(row["through"], row["method"]) for row in rows] == [
        (through, method) for through in ("python", "cli") for method in ("KLT", "ours")
    ]
    for peer, ours in (rows[:2], rows[2:]):
        ratio = float(peer["mean ms"]) / float(ours["mean ms"])
        assert float(ours["vs peer"].removesuffix("x")) == pytest.approx(ratio, rel=0.02, abs=0.01)
        assert 0 < float(peer["peak MB"]) < float(ours["peak MB"])  # which loads torch


@pytest.mark.ros
def test_each_node_is_measured_beside_a_pass_through():
    pytest.importorskip("rclpy")
    peer, ours = table("anchors", "--through", "ros", "--camera-hz", 20)
    assert (peer["method"], ours["method"]) == ("pass-through", "ours")
    delay_ms = float(ours["p50 ms"]) - float(peer["p50 ms"])
    assert float(ours["vs peer"].removesuffix(" ms")) == pytest.approx(delay_ms, abs=0.07)
    assert 0 < float(peer["p50 ms"]) <= float(peer["p99 ms"])


def test_an_unknown_job_is_refused():
    assert "no job 'depth'; choose from mono," in run("benchmark", "depth", status=1)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("benchmark") / "clip"
    write_clip(folder, 512, 384, 2)
    return folder


def results(clip, job, frame_count=1):
    """Each method's, for the last of the frames."""
    (rig, pairs), trial = read_loop(clip), Trial(clip, "cpu", False, "small", 0, 0)
    methods = [build_method(name, job, trial, rig) for name in methods_of(job, False)]
    return [[method.run(*pair) for pair in pairs[:frame_count]][-1] for method in methods]


def test_the_peers_give_the_same_depth_and_matches(clip):
    rig, ((left, _), *_) = read_loop(clip)
    *peers, ours = results(clip, "stereo")
    np.testing.assert_array_equal(ours.image, rectified_image(left, rig.left))
    assert all(np.nanmedian(np.abs(peer / ours.depth - 1)) < 0.02 for peer in peers) and len(peers) == 3
    sift, ours = results(clip, "match")
    shift = np.median(ours.points_b - ours.points_a, axis=0)
    np.testing.assert_allclose(np.median(sift[:, 2:] - sift[:, :2], axis=0), shift, atol=5)
    recipe, ours = results(clip, "mono")
    assert recipe.shape == ours.depth.shape and (recipe > 0).all()


def test_the_peers_give_the_same_anchors_and_pose(clip):
    klt, dis, ours = results(clip, "anchors", 4)
    seen, points = ours.anchors.visible, ours.anchors.points
    distances_px = [np.median(np.hypot(*(x[:, :2] - points)[seen].T)) for x in (klt, dis, read_outline(clip))]
    assert max(distances_px[:2]) < 0.5 < 2 < distances_px[2]
    pnp, ours = results(clip, "pose", 4)
    assert np.linalg.norm((pnp - ours.pose)[:3, 3]) < 0.2 * np.linalg.norm(ours.pose[:3, 3])
