"""The camera's pose through perception_node, and examples/camera_motion.py behind it."""

import re
import sys
from itertools import islice

import numpy as np
import pytest
from geometry_msgs.msg import Point, Pose, PoseStamped
from std_srvs.srv import Trigger

from surgical_perception.messages.fields import pose_from_message
from surgical_perception.ros.pose_outputs import ODOMETRY, RESET
from surgical_perception.sources.rendered import RenderedSource


@pytest.fixture(scope="module")
def frames():
    """The scope moves by 4.5 mm."""
    return list(islice(RenderedSource(23, 320, 256, frame_count=2, stereo=True, reach=0.4), 2))


@pytest.fixture(scope="module")
def node(ros):
    with ros.start("perception_node", "/moving", mode=None) as node:
        yield node.ready()
    assert "Traceback" not in node.log


@pytest.fixture
def show(ros, node, frames):
    """Gives a frame's odometry, after a reset and the first frame."""
    reset = ros.create_client(Trigger, f"/moving/{RESET}")
    node.until(reset.service_is_ready)
    with ros.camera(node, stereo=True) as camera:

        def show(index):
            return camera.exchange((frames[index].image, frames[index].right), ODOMETRY)[ODOMETRY]

        def start_at(index):
            node.settled()
            assert node.until(reset.call_async(Trigger.Request()).result).success
            return show(index)

        camera.calibrate(frames[0].rig)
        show.camera, show.start_at = camera, start_at
        start_at(0)
        yield show
    ros.destroy_client(reset)


def truth(frames):
    return np.linalg.inv(frames[0].pose) @ frames[1].pose


def test_the_pose_is_true_and_absent_in_the_dark_and_a_reset_moves_the_origin(show, frames):
    message = show(1)
    assert (message.header.frame_id, message.child_frame_id) == ("scope_origin", "scope")
    np.testing.assert_allclose(pose_from_message(message.pose)[:3, 3], truth(frames)[:3, 3], atol=1.5e-4)
    np.testing.assert_allclose(pose_from_message(message.pose), truth(frames), atol=3e-3)
    assert all(1e-6 < sigma < 2e-4 for sigma in np.sqrt(message.pose.covariance[:15:7]))

    dark, camera = [frames[0].image * 0] * 2, show.camera
    camera.node.settled()
    tick = camera.send(dark)
    camera.until_status(dark, lambda status: "no pose: too little tissue" in status.message)
    assert ODOMETRY not in camera.outputs[tick]
    np.testing.assert_allclose(pose_from_message(show(1).pose)[:3, 3], truth(frames)[:3, 3], atol=3e-4)
    np.testing.assert_allclose(pose_from_message(show.start_at(1).pose), np.eye(4), atol=1e-4)


def test_the_example_prints_the_distance(ros, checkout, show, frames):
    command = [sys.executable, checkout / "examples/camera_motion.py", "--ros-args", "-r", "__ns:=/moving"]
    with ros.start("camera_motion", "/moving", command=command) as example:
        show(1)
        found = example.until(
            lambda: show(1) and re.search(r"([\d.]+) \+- .* from scope_origin", example.log)
        )
    assert float(found[1]) == pytest.approx(1000 * np.linalg.norm(truth(frames)[:3, 3]), abs=0.15)
    assert example.process.returncode == 0


def test_in_tf_the_origin_hangs_on_the_camera(ros, node, show, frames):
    tf2 = pytest.importorskip("tf2_msgs.msg", reason="needs a sourced ROS 2")
    with ros.listen("/tf", tf2.TFMessage) as messages:
        show(1)
        (link,) = node.until(lambda: show(1) and messages)[-1].transforms
    assert (link.header.frame_id, link.child_frame_id) == ("scope", "scope_origin")
    shift = link.transform.translation
    pose = Pose(position=Point(x=shift.x, y=shift.y, z=shift.z), orientation=link.transform.rotation)
    product = pose_from_message(PoseStamped(pose=pose)) @ truth(frames)
    assert np.abs(product[:3, 3]).max() < 1.5e-4 and np.abs(product - np.eye(4)).max() < 3e-3
