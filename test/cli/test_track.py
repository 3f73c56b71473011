import numpy as np
import pytest
from command import run

from surgical_perception import Tracker
from surgical_perception.benchmarks.clip import read_loop, write_clip


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("track") / "clip"
    write_clip(folder, 320, 256, 6)
    return folder


@pytest.mark.parametrize("stereo", [False, True])
def test_the_table_holds_what_python_gives_and_is_never_overwritten(clip, tmp_path, stereo):
    source, out = clip if stereo else clip / "left", tmp_path / "new/tracks.csv"
    assert "6 frames at" in run("track", source, "--out", out, "--max-tracks", 100, "--device", "cpu")
    rows = np.genfromtxt(out, delimiter=",", names=True)
    rig, pairs = read_loop(clip)
    tracker = Tracker(rig if stereo else None, max_tracks=100, device="cpu")
    for index, pair in enumerate(pairs):
        tracks, written = tracker(*pair[: 1 + stereo]), rows[rows["frame"] == index]
        assert (written["id"].tolist(), written["age"].tolist()) == (
            tracks.ids.tolist(),
            tracks.ages.tolist(),
        )
        np.testing.assert_allclose([written["u"], written["v"]], tracks.points.T, atol=0.01)
        if stereo:
            np.testing.assert_allclose([written[axis] for axis in "xyz"], tracks.xyz.T, atol=1e-5)
    assert (tracks.ages == 5).sum() > 50 and ("z" in rows.dtype.names) == stereo
    before = out.read_bytes()
    assert "exists" in run("track", source, "--out", out, status=1)
    assert out.read_bytes() == before


def test_swapped_eyes_give_tracks_without_metres_and_an_error(clip, tmp_path):
    for ours, theirs in (("left", "right"), ("right", "left"), ("rig.yaml", "rig.yaml")):
        (tmp_path / ours).symlink_to(clip / theirs)
    assert "swapped" in run("track", tmp_path, "--out", tmp_path / "tracks.csv", status=1)
    rows = np.genfromtxt(tmp_path / "tracks.csv", delimiter=",", names=True)
    assert len(rows) > 600 and np.isnan(rows["z"]).all()
