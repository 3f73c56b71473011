"""Compiled code gives what plain code gives. Each case compiles for a minute or two."""

import pytest
from agreement import assert_same_map, assert_same_points

from surgical_perception import Matcher, Pipeline
from surgical_perception.benchmarks.clip import read_loop, write_clip
from surgical_perception.perception.result import OUTPUTS

pytestmark = pytest.mark.gpu


def results(make, folder):
    """After the same frames, in the course of which one of them has changed to compiled code."""
    write_clip(folder / "clip", 320, 256, 6)
    rig, pairs = read_loop(folder / "clip")
    plain, compiled = make(rig, compile=False), make(rig, compile=True)
    for pair in 2 * pairs:
        plain(*pair), compiled(*pair)
    compiled.runner.wait_until_compiled()
    lasts = [[model(*pair) for pair in pairs[:3]][-1] for model in (plain, compiled)]
    assert compiled.runner.compiling == "done"
    return lasts


def test_every_output_and_the_tracks_outlive_the_change(tmp_path):
    plain, compiled = results(lambda rig, **options: Pipeline(rig, OUTPUTS, **options), tmp_path)
    assert_same_map(plain.depth, compiled.depth)
    assert_same_map(plain.mono_depth, compiled.mono_depth)
    ours, theirs = plain.tracks, compiled.tracks
    assert_same_points(ours.points, theirs.points, (ours.xyz, theirs.xyz), 1e-4)
    assert (theirs.ages == 14).sum() == pytest.approx(
        (ours.ages == 14).sum(), rel=0.05
    ) and ours.ages.max() == 14


def test_matches(tmp_path):
    plain, compiled = results(lambda _, **options: Matcher(**options), tmp_path)
    assert_same_points(plain.points_a, compiled.points_a, (plain.points_b, compiled.points_b), 0.03)
