"""The table's arithmetic and shape. No test holds a speed."""

import re

import numpy as np
import pytest
from command import run, run_process

from surgical_perception.benchmarks.clip import read_loop, write_clip
from surgical_perception.benchmarks.measurement import Trial
from surgical_perception.benchmarks.methods import methods_of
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
    peer, ours = table("both", "--through", "ros", "--camera-hz", 20)
    assert (peer["method"], ours["method"]) == ("pass-through", "ours")
    delay_ms = float(ours["p50 ms"]) - float(peer["p50 ms"])
    assert float(ours["vs peer"].removesuffix(" ms")) == pytest.approx(delay_ms, abs=0.07)
    assert 0 < float(peer["p50 ms"]) <= float(peer["p99 ms"])


def test_no_command_gives_both():
    assert "give --through python" in run("benchmark", "both", "--through", "cli", status=1)


def test_the_peers_do_the_same_job(tmp_path):
    write_clip(tmp_path / "clip", 512, 384, 2)
    rig, ((left, right), *_) = read_loop(tmp_path / "clip")
    trial = Trial(tmp_path / "clip", "cpu", False, "small", 0, 0)

    def results(job):
        return [build(trial, rig).run(left, right) for build in methods_of(job, False).values()]

    *peers, ours = results("stereo")
    np.testing.assert_array_equal(ours.image, rectified_image(left, rig.left))
    assert all(np.nanmedian(np.abs(peer / ours.depth - 1)) < 0.02 for peer in peers) and len(peers) == 3
    sift, ours = results("match")
    shift = np.median(ours.points_b - ours.points_a, axis=0)
    np.testing.assert_allclose(np.median(sift[:, 2:] - sift[:, :2], axis=0), shift, atol=5)
    recipe, ours = results("mono")
    assert recipe.shape == ours.depth.shape and (recipe > 0).all()
