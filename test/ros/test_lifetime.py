"""How a node starts and ends."""

import signal
import sys
from pathlib import Path

import pytest
from harness import HANG_S, NODES
from rclpy.parameter import Parameter
from samples import DEPTH, INFO, PINHOLE, POINTS, PREVIEW, SMALL_RIG, assert_depth
from std_msgs.msg import Header

from surgical_perception import UserError
from surgical_perception.ros.depth_node import DepthNode
from surgical_perception.ros.feature_node import FeatureNode
from surgical_perception.ros.geometry_messages import camera_info_message


def refusal(node_class, **parameters):
    """In this process, since a new one takes seconds to load torch."""
    overrides = [Parameter(name, value=value) for name, value in parameters.items()]
    node = node_class("refusing", namespace="/bad", parameter_overrides=overrides)
    try:
        with pytest.raises(UserError) as error:
            node.set_up()
            assert node.stopping.wait(HANG_S)
            raise node.failure
    finally:
        node.stop()
        node.destroy_node()
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"mode": "stereo", "weights": "/no/mono.safetensors"}, "/no/mono.safetensors"),
        ({"mode": "stereo", "matcher_weights": "/no/matcher.safetensors"}, "/no/matcher.safetensors"),
        ({"mode": "stereo", "calibration": "/no/rig"}, "cannot read the calibration /no/rig"),
        ({"transport": "theora"}, "transport must be raw or compressed, not 'theora'"),
        ({"cloud_stride": 0}, "cloud_stride must be a whole number from 1 to 64"),
        ({"device": 0}, "device must be text, not 0"),
        ({"calibration": "/no/left.yaml"}, "/no/left.yaml"),
        ({"qos_overrides./bad/depth/image.publisher.reliability": "sure"}, "check its qos_overrides"),
        ({"weights": "/no/weights.safetensors"}, "/no/weights.safetensors"),
        ({"weights": __file__}, __file__),
        ({"backbone": str(Path(__file__).parent)}, "model.safetensors"),
        ({"device": "cuda:99"}, "cuda:99"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_bad_setting_is_refused_in_one_line(ros, parameters, words):
    assert words in refusal(DepthNode, **{"mode": "mono", **parameters})


def test_the_feature_node_refuses_the_depth_weights(ros, checkout):
    weights = str(checkout / "models/surgical_dino_small.safetensors")
    assert f"cannot use the weights file {weights}" in refusal(FeatureNode, weights=weights)


@pytest.mark.parametrize("setting", [{"transport": "theora"}, {"backbone": "facebook/no-such-dino"}])
def test_a_refusal_at_the_start_or_while_loading_ends_the_process_with_one_line(ros, setting):
    with ros.start("depth_node", "/bad", env={"HF_HUB_OFFLINE": "1"}, mode=None, **setting) as node:
        assert node.exit_status() == 1
    (line,) = (line for line in node.log.splitlines() if "/dev/shm" not in line)
    assert line.startswith("depth_node: error: ") and next(iter(setting.values())) in line


def test_a_bad_ros_argument_gives_no_traceback(ros):
    with ros.start("depth_node", "/bad", ["-p", "mode"]) as node:
        assert node.exit_status() == 1
    assert "depth_node: error: ROS cannot start" in node.log and "Traceback" not in node.log


def test_a_missing_requirement_names_the_interpreter(ros, tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError('No module named torch', name='torch')")
    with ros.start("depth_node", "/bad", env={"PYTHONPATH": ":".join([str(tmp_path), *sys.path])}) as node:
        assert node.exit_status() == 1
    assert f"{sys.executable} cannot import torch" in node.log
    assert "Traceback" not in node.log


def assert_ends_cleanly(node, *signals):
    for number in signals:
        node.process.send_signal(number)
    assert node.exit_status() == 0
    assert "Traceback" not in node.log and "ERROR" not in node.log


def test_it_works_before_camera_info_comes_and_ends_on_two_interrupts(ros, scene, depth_of):
    with ros.start("depth_node", "/late") as node, ros.camera(node.ready()) as camera:
        camera.subscribe(POINTS)
        outputs = camera.exchange(scene, DEPTH, PREVIEW)
        assert_depth(outputs[DEPTH], depth_of(scene).depth)
        node.logs("no cloud, camera_info or metric depth: there is nothing on /late/camera_info")
        assert POINTS not in outputs

        node.until(camera.infos.get_subscription_count)
        camera.infos.publish(camera_info_message(PINHOLE, Header()))
        assert camera.exchange(scene, POINTS, INFO)[INFO].k[0] == 260
        assert node.log.count("no cloud") == 1

        camera.send(scene)
        assert_ends_cleanly(node, signal.SIGINT, signal.SIGINT)


@pytest.mark.parametrize(("name", "number"), [*zip(NODES, (signal.SIGINT, signal.SIGTERM), strict=True)])
def test_a_signal_during_start_up_ends_it_cleanly(ros, name, number):
    with ros.start(name, f"/early{number:d}") as node:
        node.status()
        assert_ends_cleanly(node, number)


def test_without_the_backbone_stereo_goes_on_and_says_what_it_lacks(ros, stereo_frame, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    with (
        ros.start("perception_node", "/offline", env=offline, mode="stereo") as node,
        ros.camera(node.ready(), stereo=True) as camera,
    ):
        camera.calibrate(SMALL_RIG)  # like an Xi's, so that the check of the eyes' order wants the backbone
        camera.subscribe("depth/filled")
        outputs = camera.exchange((stereo_frame.image, stereo_frame.right), "depth/image", "features/matches")
        status = node.settled()
    assert "depth/filled" not in outputs and not status["dropped_inference"]
    assert "hf download facebook/dinov2-small" in status.message
