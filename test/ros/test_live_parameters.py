"""Parameters that are set while a node runs."""

import numpy as np
import pytest
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from samples import SMALL_RIG

POINTS = "depth/points"


@pytest.fixture(scope="module")
def node(ros):
    with ros.start("depth_node", "/live", mode="stereo") as node:
        yield node.ready()


def set_parameter(node, name, value):
    client = node.ros.create_client(SetParameters, f"{node.namespace}/{node.name}/set_parameters")
    node.until(client.service_is_ready)
    answer = client.call_async(
        SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
    )
    node.until(answer.done)
    node.ros.destroy_client(client)
    return answer.result().results[0]


def test_the_next_frame_follows_a_change_and_ignores_a_refused_one(ros, node, stereo_frame):
    pair = stereo_frame.image, np.roll(stereo_frame.right, 1, axis=0)
    with ros.camera(node, stereo=True) as camera:
        camera.calibrate(SMALL_RIG)
        assert camera.exchange(pair, POINTS)[POINTS].height == SMALL_RIG.height / 4

        assert set_parameter(node, "cloud_stride", 8).successful
        assert set_parameter(node, "frame_id", "/tip").successful
        for name, value, words in (
            ("cloud_stride", 0, "range"),
            ("cloud_stride", "2", "cloud_stride must be a whole number from 1 to 64"),
            ("mode", "mono", "read-only"),
        ):
            refusal = set_parameter(node, name, value)
            assert not refusal.successful and words in refusal.reason
        cloud = camera.exchange(pair, POINTS)[POINTS]
        assert (cloud.height, cloud.header.frame_id) == (SMALL_RIG.height / 8, "tip")

        assert set_parameter(node, "max_vertical_error", 0.002).successful
        camera.until_status(pair, lambda status: "metres are withheld" in status.message)
        assert set_parameter(node, "max_vertical_error", 1).successful
        camera.until_status(pair, lambda status: "withheld" not in status.message)


def test_a_shorter_report_period_does_not_wait_for_the_long_one(ros, monkeypatch):
    monkeypatch.setattr("harness.HANG_S", 50)
    with ros.start("feature_node", "/quiet", diagnostics_period_s=60) as node:
        assert set_parameter(node, "diagnostics_period_s", 0.05).successful
        first, *_, last = (node.status().stamp.sec for _ in range(3))
        assert last - first < 60
