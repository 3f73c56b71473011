"""Compiled code gives what plain code gives. Each case compiles for a minute or two, the first time."""

import numpy as np
import pytest

from surgical_perception import Matcher, MonoDepth, StereoDepth, Tracker
from surgical_perception.benchmarks.clip import read_loop, write_clip

pytestmark = pytest.mark.gpu


def results(make, eyes, folder, caplog):
    write_clip(folder / "clip", 320, 256, 6)
    rig, pairs = read_loop(folder / "clip")
    plain, compiled = make(rig, compile=False), make(rig, compile=True)
    for pair in 2 * pairs:
        compiled(*pair[:eyes])
    compiled.runner.wait_until_compiled()
    assert compiled.runner.compiling == "done" and "compiling failed" not in caplog.text
    if isinstance(compiled, Tracker):
        compiled.reset()
    return [[model(*pair[:eyes]) for pair in pairs[:4]][-1] for model in (plain, compiled)]


@pytest.mark.parametrize(
    ("make", "eyes"), [(lambda rig, **options: MonoDepth(rig.left, **options), 1), (StereoDepth, 2)]
)
def test_depth(make, eyes, tmp_path, caplog):
    plain, compiled = (result.depth for result in results(make, eyes, tmp_path, caplog))
    assert (np.isnan(plain) != np.isnan(compiled)).mean() < 0.01
    assert np.nanmean(np.abs(compiled / plain - 1)) < 0.003


def assert_alike(points, values, tolerance):
    """For most points of the one, the other has a point there too, with the same value."""
    distances = np.linalg.norm(points[0][:, None] - points[1], axis=2)
    shared = distances.min(1) < 0.2
    assert shared.mean() > 0.7
    assert np.nanmedian(np.abs(values[0] - values[1][distances.argmin(1)])[shared]) < tolerance


def test_matches(tmp_path, caplog):
    both = results(lambda _, **options: Matcher(**options), 2, tmp_path, caplog)
    assert_alike([x.points_a for x in both], [x.points_b for x in both], 0.03)


def test_tracks(tmp_path, caplog):
    both = results(Tracker, 2, tmp_path, caplog)
    assert_alike([x.points for x in both], [x.xyz for x in both], 1e-4)
    assert (both[1].ages == 3).sum() == pytest.approx((both[0].ages == 3).sum(), rel=0.05)
