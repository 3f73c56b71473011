"""SCARED, directly and as a bag, through the real nodes."""

import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from rclpy.serialization import deserialize_message
from rosbags.rosbag2 import Reader
from rosgraph_msgs.msg import Clock
from samples import pixels_of
from sensor_msgs.msg import CameraInfo, Image

from surgical_perception.camera.camera_info import calibration_from_message
from surgical_perception.messages.fields import pose_from_message
from surgical_perception.sources.image_decoding import stamp_ns_of

SEQUENCE = "dataset_1/keyframe_1"
STAMPS_NS = [10**9, 1_040_000_000, 1_080_000_000]


@pytest.fixture(scope="module")
def bag(scared_root, tmp_path_factory):
    out = tmp_path_factory.mktemp("converted") / "bag"
    command = [sys.executable, "-m", "surgical_perception.cli.main", "convert"]
    subprocess.run([*command, scared_root / SEQUENCE, out], check=True)
    return out


@pytest.fixture(scope="module")
def stereo_node(ros):
    with ros.start("depth_node", "/scared", mode="stereo", use_sim_time=True) as node:
        yield node.ready()


def by_stamp(messages):
    return {stamp_ns_of(message.header): message for message in messages}


def misfit(camera, depth_from, depth_to, motion):
    """The median relative error of one frame's points, moved into the other's view."""
    v, u = np.mgrid[: camera.height : 8, : camera.width : 8].reshape(2, -1)
    points = np.linalg.inv(camera.K) @ [u, v, np.ones_like(u)] * depth_from[v, u]
    x, y, z = camera.K @ (motion[:3, :3] @ points + motion[:3, 3:])
    seen = (x > 0) & (y > 0) & (x / z < camera.width - 1) & (y / z < camera.height - 1)
    there = depth_to[np.rint(y / z)[seen].astype(int), np.rint(x / z)[seen].astype(int)]
    return np.nanmedian(np.abs(z[seen] / there - 1))


@pytest.mark.parametrize("kind", ["folder", "bag"])
def test_stereo_depth_meets_the_replayed_truth_which_the_poses_line_up(
    ros, stereo_node, scared_root, bag, kind
):
    options = {"source": str(bag if kind == "bag" else scared_root / SEQUENCE), "clock": True, "rate": 0.1}
    with ExitStack() as stack:
        estimates, depths, infos, clouds, previews = (
            stack.enter_context(ros.listen(f"/scared/{topic}"))
            for topic in ["depth/image"]
            + [f"ground_truth/{n}" for n in ("depth", "camera_info", "points", "preview")]
        )
        poses = stack.enter_context(ros.listen("/scared/ground_truth/pose", PoseStamped))
        clocks = stack.enter_context(ros.listen("/clock", Clock))
        replay = stack.enter_context(
            ros.start("replay_node", "/scared", mode="stereo", wait_for="depth_node", **options)
        )
        replay.until(
            lambda: estimates and previews and all(len(by_stamp(m)) == 3 for m in (depths, poses, clouds))
        )
        replay.until(lambda: infos and len(clocks) > 3)
    depths, poses = by_stamp(depths), by_stamp(poses)
    assert sorted(depths) == sorted(poses) == STAMPS_NS
    assert {tick.clock.sec * 10**9 + tick.clock.nanosec for tick in clocks} == set(STAMPS_NS)

    for estimate in estimates:
        truth = depths[stamp_ns_of(estimate.header)]
        error = np.abs(pixels_of(estimate) / pixels_of(truth) - 1)
        print(f"median error {np.nanmedian(error):.4f} on {np.isfinite(error).mean():.2f} of the pixels")
        assert truth.header == estimate.header
        assert np.nanmedian(error) < 0.01 and np.isfinite(error).mean() > 0.7

    first, last = (pixels_of(depths[stamp]) for stamp in STAMPS_NS[::2])
    start, end = (pose_from_message(poses[stamp]) for stamp in STAMPS_NS[::2])
    camera, motion = calibration_from_message(infos[0]), np.linalg.inv(end) @ start
    moved, unmoved = misfit(camera, first, last, motion), misfit(camera, first, last, np.eye(4))
    print(f"truth moved by the poses is off by {moved:.4f}, and unmoved by {unmoved:.4f}")
    assert moved < 0.002 and unmoved > 0.02
    cloud_z = np.frombuffer(by_stamp(clouds)[STAMPS_NS[0]].data, np.float32)[2::4]
    np.testing.assert_array_equal(cloud_z, first[::4, ::4].ravel())


def test_ros_itself_reads_a_converted_bag_s_messages(bag, scared_truth):
    kinds = {kind.__name__: kind for kind in (CameraInfo, Image, PoseStamped)}
    with Reader(bag) as reader:
        last = {
            connection.topic: deserialize_message(
                bytes(content), kinds[connection.msgtype.rpartition("/")[2]]
            )
            for connection, _, content in reader.messages(start=STAMPS_NS[-1])
        }
    true = scared_truth[SEQUENCE][-1]
    assert {stamp_ns_of(message.header) for message in last.values()} == {STAMPS_NS[-1]}
    assert np.abs(pixels_of(last["/endoscope/left/image_raw"]).astype(int) - true.image).mean() < 4
    right = last["/endoscope/right/camera_info"]
    assert -right.p[3] / right.p[0] == pytest.approx(0.004148, abs=1e-6)
    position = pose_from_message(last["/endoscope/ground_truth/pose"])[:3, 3]
    np.testing.assert_allclose(position, true.pose[:3, 3])
    assert np.nanmedian(pixels_of(last["/endoscope/ground_truth/depth"])) == pytest.approx(
        np.nanmedian(true.depth_m), rel=0.02
    )
