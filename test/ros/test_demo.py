import re
import sys

import numpy as np

from surgical_perception.sources.images import read_image, write_image

DEMO = [sys.executable, "-m", "surgical_perception.cli.main", "demo"]


def test_the_demo_measures_saves_a_picture_and_stops(ros, scene, tmp_path):
    write_image(tmp_path / "in.png", scene)
    command = [
        *DEMO,
        str(tmp_path / "in.png"),
        "--mode",
        "mono",
        "--frames",
        "5",
        "--output",
        str(tmp_path / "out.png"),
    ]
    with ros.start("demo", "/", command=command) as demo:
        assert demo.exit_status() == 0, demo.log
    assert "of 320x256 came on relative_depth/image" in demo.log
    assert re.search(r"the last with [1-9]\d+, came on features/matches", demo.log)
    assert len(re.findall(r"Rate: [\d.]+ Hz\n  Latency, camera to subscriber: \d+ ms", demo.log)) == 2
    image, depth, tracks = np.hsplit(read_image(tmp_path / "out.png"), 3)
    assert 0.01 < (tracks != scene).any(2).mean() < 0.8
    assert 0.001 < (image == (0, 220, 255)).all(2).mean() < (image != scene).any(2).mean() < 0.08
    y, x = np.nonzero((image == (0, 255, 110)).all(2))
    assert len(x) > 200 and np.abs(np.hypot(x - 160, y - 128) - 51.2).max() < 5
    assert len(np.unique(depth.reshape(-1, 3), axis=0)) > 50


def test_the_demo_passes_on_why_a_node_ended(ros):
    with ros.start("demo", "/", command=[*DEMO, "/no/clip.mp4"]) as demo:
        assert demo.exit_status() != 0
    assert "/no/clip.mp4 does not exist" in demo.log
    assert "Traceback" not in demo.log


def test_the_demo_is_stereo_by_default(ros, stereo_folder, tmp_path):
    command = [*DEMO, str(stereo_folder), "--frames", "2", "--output", str(tmp_path / "out.png")]
    with ros.start("demo", "/", command=command) as demo:
        assert demo.exit_status() == 0, demo.log
    assert "of 325x256 came on depth/image" in demo.log
    assert np.hsplit(read_image(tmp_path / "out.png"), 3)[1].any(2).mean() > 0.5
