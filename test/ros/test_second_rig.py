"""Two more nodes beside the default one: metric weights, and every other option."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from samples import (
    COLOR,
    DEPTH,
    INFO,
    PINHOLE,
    POINTS,
    PREVIEW,
    assert_depth,
    compressed,
    difference,
    pixels_of,
    read_cloud,
    set_fields,
    write_calibration,
)
from sensor_msgs.msg import CompressedImage

from surgical_perception.ros.processes import node_command
from surgical_perception.runtime import weights

# The real node, with a model that fails on frames 100 rows high.
FAILING_NODE = """
from surgical_perception.perception.pipeline import Pipeline
from surgical_perception.ros.main import run_node

def call(self, image, *others, real=Pipeline.run):
    if len(image) == 100:
        raise RuntimeError("CUDA out of memory")
    return real(self, image, *others)

Pipeline.run = call
run_node("depth_node")
"""


@pytest.fixture(scope="module")
def metric_node(ros, tmp_path_factory):
    file = tmp_path_factory.mktemp("weights") / "metric.safetensors"
    info, tensors = weights.load_depth_weights(weights.shipped_depth_weights())
    weights.save_depth_weights(file, replace(info, metric_camera=weights.MetricCamera.of(PINHOLE)), tensors)
    parameters = {"mode": "mono", "device": "cpu", "weights": str(file), "diagnostics_period_s": 0.05}
    command = [sys.executable, "-c", FAILING_NODE, *node_command("depth_node", "/metric", parameters)[4:]]
    with ros.start("depth_node", "/metric", command=command) as node:
        yield node.ready()


@pytest.fixture
def metric_camera(ros, metric_node):
    with ros.camera(metric_node) as camera:
        yield camera


@pytest.fixture(scope="module")
def custom_node(ros, tmp_path_factory):
    file = tmp_path_factory.mktemp("calibration") / "left.yaml"
    write_calibration(file, PINHOLE)
    parameters = {
        "transport": "compressed",
        "calibration": str(file.parent),
        "frame_id": "/tip",
        "cloud_stride": 1,
        "use_sim_time": True,
        "qos_overrides./custom/relative_depth/color.publisher.reliability": "best_effort",
        "qos_overrides./custom/camera_info.subscription.reliability": "best_effort",
    }
    with ros.start("depth_node", "/custom", ["-r", "image_raw:=video"], **parameters) as node:
        yield node.ready()


@pytest.fixture
def custom_camera(ros, custom_node):
    with ros.camera(custom_node, image_type=CompressedImage, topic="video/compressed") as camera:
        yield camera


def test_weights_trained_for_this_camera_give_metres(metric_camera, camera, scene, depth_of):
    metric_camera.calibrate(PINHOLE)
    outputs = metric_camera.exchange(scene, "depth/image", "depth/points", "depth/camera_info")
    assert_depth(outputs["depth/image"], depth_of(scene).depth)
    np.testing.assert_array_equal(
        read_cloud(outputs["depth/points"])[2], pixels_of(outputs["depth/image"])[::4, ::4]
    )
    # The other rig goes on with its own frames.
    assert pixels_of(camera.exchange(scene[:128], DEPTH)[DEPTH]).shape == (128, 320)
    assert metric_camera.node.settled().values["output"] == "depth"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"k": np.zeros(9), "p": np.zeros(12), "width": 0, "height": 0}, "K is all zeros"),
        ({"k": np.full(9, np.nan)}, "must be finite"),
        ({"d": [np.nan] * 5}, "D (distortion_coefficients) must be finite"),
        ({"height": 240}, "is for 320x240, but the images are 320x256"),
    ],
    ids=["zero", "nan", "nan distortion", "the dVRK's dummy"],
)
def test_unusable_camera_info_gives_only_relative_depth(metric_camera, scene, depth_of, fields, words):
    camera = metric_camera
    set_fields(camera.calibrate(PINHOLE), **fields)
    status = camera.until_status(scene, lambda status: words in status.message)
    assert "no cloud" in status.message and "calibration:=PATH" in status.message
    camera.subscribe("depth/image", "depth/points", POINTS, INFO)
    assert_depth(camera.exchange(scene, DEPTH, PREVIEW)[DEPTH], depth_of(scene).depth)
    camera.node.settled()
    assert {topic for outputs in camera.outputs.values() for topic in outputs} == {DEPTH, PREVIEW}


def test_another_camera_gets_relative_depth(metric_camera, scene):
    metric_camera.calibrate(PINHOLE.pinhole(320, 256, 300, 300, 150, 130))
    metric_camera.subscribe("depth/image")
    outputs = metric_camera.exchange(scene, DEPTH, INFO, until=lambda outputs: outputs[INFO].k[0] == 300)
    assert "depth/image" not in outputs


def test_binning_and_roi_are_honoured(metric_camera, scene):
    info = metric_camera.calibrate(PINHOLE.pinhole(800, 600, 520, 500, 400.5, 300.5))
    set_fields(info, binning_x=2, binning_y=2)
    set_fields(info.roi, x_offset=100, y_offset=40, width=640, height=512)
    output = metric_camera.exchange(scene, "depth/camera_info")["depth/camera_info"]
    assert (output.width, output.height, output.binning_x, output.roi.width) == (320, 256, 0, 0)
    np.testing.assert_allclose(output.p, PINHOLE.P.ravel())


def test_camera_info_may_leave_out_what_a_single_camera_does_not_need(metric_camera, scene):
    set_fields(
        metric_camera.calibrate(PINHOLE.pinhole(320, 256, 261, 251, 150, 130)),
        r=np.zeros(9),
        p=np.zeros(12),
        d=[],
        distortion_model="",
    )
    topic = "depth/camera_info"
    assert (
        metric_camera.exchange(scene, topic, until=lambda outputs: outputs[topic].p[0] == 261)[topic].p[5]
        == 251
    )


def test_failed_inference_is_an_error_and_publishes_nothing(metric_camera, scene):
    camera, node = metric_camera, metric_camera.node
    camera.exchange(scene[:128], DEPTH)
    stamp = camera.send(scene[:100])
    status = node.status(lambda status: status["dropped_inference"] == 1)
    assert status.level == DiagnosticStatus.ERROR
    assert status.message.startswith("inference failed: RuntimeError: CUDA out of memory")
    camera.exchange(scene[:128], DEPTH)
    assert not camera.outputs[stamp]
    assert node.settled().level != DiagnosticStatus.ERROR


def test_png_and_jpeg_with_a_calibration_file_that_wins(custom_camera, scene, depth_of):
    custom_camera.calibrate(PINHOLE.pinhole(320, 256, 999, 999, 1, 1))
    outputs = custom_camera.exchange(compressed(scene, ".png"), DEPTH, INFO, POINTS)
    assert_depth(outputs[DEPTH], depth_of(scene).depth)
    assert (outputs[INFO].k[0], outputs[INFO].header.frame_id) == (260, "tip")
    assert np.array_equal(read_cloud(outputs[POINTS])[3], scene)
    assert (
        difference(read_cloud(custom_camera.exchange(compressed(scene, ".jpg"), POINTS)[POINTS])[3], scene)
        < 4
    )


def test_broken_compressed_frames_are_dropped(custom_camera, scene):
    camera, node = custom_camera, custom_camera.node
    camera.exchange(compressed(scene, ".jpg"), DEPTH)
    node.settled()
    giant = compressed(scene, ".jpg")
    sides = giant.data.tobytes().index(b"\xff\xc0") + 5
    giant.data[sides] = giant.data[sides + 2] = 0x70
    broken = [
        compressed(scene, ".jpg", 0.5),
        compressed(scene, ".png", 0.5),
        compressed(scene, ".jpg", 0),
        giant,
    ]
    stamps = []
    for count, message in enumerate(broken, start=1):
        stamps.append(camera.send(message))
        node.status(
            lambda status, count=count: status["dropped_undecodable"] + status["dropped_size"] == count
        )
    node.logs("not a whole JPEG or PNG")
    camera.exchange(compressed(scene, ".jpg"), DEPTH)
    assert not any(camera.outputs[stamp] for stamp in stamps)


def test_qos_overrides(ros, custom_camera):
    def reliabilities():
        endpoints = ros.get_publishers_info_by_topic(f"/custom/{COLOR}") + ros.get_publishers_info_by_topic(
            f"/custom/{DEPTH}"
        )
        endpoints += ros.get_subscriptions_info_by_topic("/custom/camera_info")
        return len(endpoints) == 3 and [endpoint.qos_profile.reliability for endpoint in endpoints]

    loose, reliable = ReliabilityPolicy.BEST_EFFORT, ReliabilityPolicy.RELIABLE
    assert custom_camera.node.until(reliabilities) == [loose, reliable, loose]


def test_reports_go_on_while_simulated_time_stands_still(ros, custom_node):
    assert custom_node.status().stamp == Time()
    clock = ros.create_publisher(Clock, "/clock", 1)
    status = custom_node.status(
        lambda status: status.stamp.sec, lambda: clock.publish(Clock(clock=Time(sec=42)))
    )
    ros.destroy_publisher(clock)
    assert status.stamp == Time(sec=42)
