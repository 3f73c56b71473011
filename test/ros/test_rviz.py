"""What rviz2 is given. It needs a display, so a script stands in for it."""

import os
from contextlib import contextmanager

import pytest
import yaml
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from surgical_perception.resources import share_path


@contextmanager
def opened_rviz(ros, folder, frame):
    (folder / "rviz2").write_text('#!/bin/sh\necho "rviz2 got $*"\nexec sleep 600\n')
    (folder / "rviz2").chmod(0o755)
    previews = ros.create_publisher(Image, "/viewed/depth/preview", 1)

    def has_opened():
        previews.publish(Image(header=Header(frame_id=frame)))
        return "rviz2 got" in node.log

    with ros.start("rviz_node", "/viewed", env={"PATH": f"{folder}:{os.environ['PATH']}"}) as node:
        node.until(has_opened)
        yield node
    ros.destroy_publisher(previews)
    assert node.process.returncode == 0, node.log


def test_rviz_opens_in_the_outputs_frame(ros, tmp_path):
    with opened_rviz(ros, tmp_path, "scope") as node:
        assert "endoscope.rviz -f scope " in node.log


def test_the_fixed_frame_enters_tf_without_getting_a_parent(ros, tmp_path):
    tf2 = pytest.importorskip("tf2_msgs.msg", reason="needs a sourced ROS 2")
    latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    with (
        opened_rviz(ros, tmp_path, "scope") as node,
        ros.listen("/tf_static", tf2.TFMessage, latched) as messages,
    ):
        (link,) = node.until(
            lambda: [x for message in messages for x in message.transforms if "rviz" in x.child_frame_id]
        )
    assert (link.header.frame_id, link.child_frame_id) == ("scope", "scope_rviz")
    assert link.transform.rotation.w == 1


def test_the_window_state_places_every_dock():
    config = yaml.safe_load(share_path("config", "endoscope.rviz").read_text())
    groups = config["Visualization Manager"]["Displays"]
    images = [x for group in groups for x in group.get("Displays", []) if x["Class"].endswith("/Image")]
    window = config["Window Geometry"]
    state = bytes.fromhex(window["QMainWindow State"])
    assert images
    for dock in (*config["Panels"], *images):
        name = dock["Name"].encode("utf-16-be")
        assert len(name).to_bytes(4, "big") + name in state, dock["Name"]
    assert window["Hide Left Dock"] is window["Hide Right Dock"] is False
