"""Under the real `ros2 launch`, which only a ROS install has."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np
import pytest
from samples import DEPTH, INFO, MATCHES, PINHOLE, assert_depth, assert_features, pixels_of, read_matches

from surgical_perception.ros.parameters import DepthParameters, FeatureParameters
from surgical_perception.sources.images import write_image

# Importing it would change how every later logger works.
pytestmark = pytest.mark.skipif(not find_spec("launch_ros"), reason="needs a sourced ROS 2")

# Records how it was called, as rviz2 itself needs a display.
RVIZ = (
    "#!/usr/bin/env python3\nimport json, os, sys\nprint('rviz2 got', json.dumps(sys.argv[1:]), flush=True)\n"
)


@pytest.fixture(scope="module")
def launch(ros, installed, tmp_path_factory):
    rviz = tmp_path_factory.mktemp("bin") / "rviz2"
    rviz.write_text(RVIZ)
    rviz.chmod(0o755)
    paths = {"AMENT_PREFIX_PATH": installed[0], "PYTHONPATH": installed[1], "PATH": rviz.parent}
    env = {name: f"{path}:{os.environ.get(name, '')}" for name, path in paths.items()}

    @contextmanager
    def start(file, namespace, *arguments):
        command = [
            "ros2",
            "launch",
            "--noninteractive",
            "surgical_perception",
            file,
            f"camera:={namespace}",
            *arguments,
        ]
        name = {"features.launch.py": "feature_node", "depth.launch.py": "depth_node"}.get(
            file, "perception_node"
        )
        with ros.start(name, namespace, command=command, env=env) as node:
            try:
                yield node
            finally:  # on SIGTERM, launch would leave its nodes running
                node.process.send_signal(signal.SIGINT)
                node.exit_status()
        assert "Traceback" not in node.log

    return start


def test_depth_launch_takes_its_arguments(ros, launch, scene, depth_of):
    arguments = [
        "mode:=mono",
        "image:=video",
        "frame_id:=123",
        "device:=cpu",
        "diagnostics_period_s:=1",
        "rviz:=true",
    ]
    with (
        launch("depth.launch.py", "/lab/left", *arguments) as node,
        ros.camera(node.ready(), topic="video") as camera,
    ):
        camera.calibrate(PINHOLE)
        depth = camera.exchange(scene, DEPTH, INFO)[DEPTH]
        camera.until_status(scene, lambda _: "rviz2 got" in node.log)
    assert_depth(depth, depth_of(scene).depth)
    assert depth.header.frame_id == "123"
    rviz = json.loads(node.log.partition("rviz2 got ")[2].splitlines()[0])
    assert os.path.isfile(rviz[rviz.index("-d") + 1])
    assert rviz[rviz.index("-f") + 1] == "123" and "__ns:=/lab/left" in rviz
    assert node.process.returncode == 0 and "process has died" not in node.log


def test_features_launch_takes_its_arguments(ros, launch, scene):
    with (
        launch("features.launch.py", "/eye", "mode:=mono", "max_tracks:=50", "rviz:=true") as node,
        ros.camera(node.ready()) as camera,
    ):
        assert 25 < camera.exchange(scene, MATCHES)[MATCHES].width <= 50
        camera.until_status(scene, lambda _: '"-f", "scope"' in node.log)


def test_replay_launch_gives_the_node_its_weights(
    ros, launch, scene, depth_of, tracks_of, checkout, tmp_path
):
    write_image(tmp_path / "only.png", scene)
    arguments = [
        f"weights:={checkout}/models/surgical_dino_small.safetensors",
        f"matcher_weights:={checkout}/models/cmmcan.safetensors",
        "rviz:=true",
    ]
    with (
        ros.listen(f"/played/{DEPTH}") as depths,
        ros.listen(f"/played/{MATCHES}") as matches,
        launch(
            "replay.launch.py", "/played", "mode:=mono", f"source:={tmp_path}", "rate:=0.1", *arguments
        ) as node,
    ):
        node.until(lambda: depths and matches and "rviz2 got" in node.log)
    assert_depth(depths[0], depth_of(scene).depth)
    assert_features(matches[0], tracks_of(scene))
    assert len(re.findall(r"rviz_node-\d+]: process started", node.log)) == 1


def test_replay_launch_is_stereo_by_default_and_renames_both_eyes(ros, launch, stereo_folder, stereo_frame):
    with (
        ros.listen("/both/depth/image") as depths,
        ros.listen(f"/both/{MATCHES}") as matches,
        launch("replay.launch.py", "/both", f"source:={stereo_folder}", "image:=video", "rate:=0.1") as node,
    ):
        node.until(lambda: depths and matches)
    assert "reading /both/left/video and /both/right/video" in node.log
    for z in (pixels_of(depths[0]), read_matches(matches[0]).z):
        assert np.nanmedian(z) == pytest.approx(np.median(stereo_frame.depth_m), rel=0.1)


def test_replay_launch_loses_no_frame_at_the_start(launch, scene, tmp_path):
    for index in range(3):
        write_image(tmp_path / f"{index}.png", scene)
    with launch("replay.launch.py", "/whole", "mode:=mono", f"source:={tmp_path}", "loop:=false") as node:
        node.logs("played 3 frames")
        assert node.status(lambda status: status["frames_received"] >= 3)["frames_received"] == 3


def test_a_node_that_fails_ends_the_launch(launch):
    with launch("replay.launch.py", "/failing", "mode:=mono", "weights:=/no/file") as node:
        node.exit_status()
    assert "perception_node: error: the weights file /no/file" in node.log


def test_every_parameter_is_an_argument(launch):
    with launch("replay.launch.py", "/listed", "--show-args") as node:
        assert node.exit_status() == 0
    assert all(
        f"'{name}':" in node.log
        for name in [*DepthParameters.specs(), *FeatureParameters.specs(), "source", "rate", "rviz"]
    )


@pytest.mark.parametrize("kind", ["folder", "bag"])
def test_replay_launch_plays_scared_in_its_own_time(ros, launch, scared_root, tmp_path, kind):
    source = scared_root / "dataset_1/keyframe_1"
    if kind == "bag":
        subprocess.run(["surgical-perception", "convert", source, tmp_path / "bag"], check=True)
        source = f"{tmp_path}/bag:/endoscope"
    with (
        ros.listen("/known/depth/image") as depths,
        ros.listen("/known/ground_truth/depth") as truths,
        launch("replay.launch.py", "/known", f"source:={source}", "clock:=true", "rate:=0.1") as node,
    ):
        node.until(lambda: depths and depths[0].header in [truth.header for truth in truths])
        assert node.status(lambda status: status.stamp.sec).stamp.sec == depths[0].header.stamp.sec == 1
    truth = next(truth for truth in truths if truth.header == depths[0].header)
    assert np.nanmedian(np.abs(pixels_of(depths[0]) / pixels_of(truth) - 1)) < 0.01


@pytest.mark.parametrize(
    ("source", "calibration", "frame_id"),
    [
        ("packed_stereo/side_by_side.mp4", "packed_stereo/rig.yaml", "lab_optical_frame_rectified"),
        ("rectified_twice/bag", "rectified_twice/calibration", "lab_optical_frame"),
    ],
)
def test_replay_launch_applies_a_calibration_once(ros, launch, data, source, calibration, frame_id):
    inputs = data.parent / "inputs"
    arguments = f"source:={inputs / source}", f"calibration:={inputs / calibration}", "rate:=0.1"
    with ros.listen("/lab/depth/image") as depths, launch("replay.launch.py", "/lab", *arguments) as node:
        node.until(lambda: depths)
    assert np.nanmedian(pixels_of(depths[0])) == pytest.approx(0.0575, rel=0.01)
    assert depths[0].header.frame_id == frame_id
