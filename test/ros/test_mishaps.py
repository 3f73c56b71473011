"""Cameras as labs have them, at the depth node: the right metres, or none and the true cause."""

from itertools import islice

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import DurabilityPolicy, QoSProfile
from samples import SMALL_RIG, pixels_of, raw_message, set_fields

from surgical_perception import StereoCalibration
from surgical_perception.sources.rendered import RenderedSource

DEPTH = "depth/image"


@pytest.fixture(scope="module")
def node(ros):
    with ros.start("depth_node", "/mishaps", mode=None) as node:
        yield node.ready()


@pytest.fixture(scope="module")
def pairs():
    source = RenderedSource(rig=SMALL_RIG, stereo=True, frame_count=12)
    return [(frame.image, frame.right) for frame in islice(source, 0, 4, 3)]


@pytest.fixture(scope="module")
def assert_metres(stereo_frame):
    def check(message):
        assert np.nanmedian(pixels_of(message)) == pytest.approx(np.median(stereo_frame.depth_m), rel=0.06)

    return check


@pytest.fixture
def camera(ros, node, pairs):
    with ros.camera(node, stereo=True) as camera:
        camera.calibrate(SMALL_RIG)
        # Or an eye might seem frozen since the test before.
        camera.exchange([eye // 2 for eye in pairs[0]], DEPTH)
        camera.outputs.clear()
        yield camera
    assert "Traceback" not in node.log


def test_a_stale_rig_gives_relative_depth_and_is_logged_once(camera, pairs):
    last_good = camera.send(pairs[0])  # Depth for good frames may still be on its way.
    for rows in (3, 4):
        stale = pairs[0][0], np.roll(pairs[0][1], rows, axis=0)
        outputs = camera.exchange(stale, "relative_depth/image", "relative_depth/points", "depth/disparity")
        status = camera.until_status(stale, lambda s, rows=rows: abs(s["vertical_px"] - rows) < 0.4)
        assert status.level == DiagnosticStatus.ERROR and 0.1 < status["scale_doubt"] < 0.3
    assert not any(DEPTH in frame for stamp, frame in camera.outputs.items() if stamp > last_good)
    assert np.isfinite(pixels_of(outputs["relative_depth/image"])).mean() > 0.5
    assert np.isnan(outputs["depth/disparity"].t)
    assert camera.node.log.count("metres are withheld") == 1


def test_a_frozen_eye_and_one_image_twice_are_named(camera, pairs):
    camera.exchange(pairs[0], DEPTH)
    bad = {"right image has stopped": (pairs[1][0], pairs[0][1]), "the same image": (pairs[1][0],) * 2}
    for words, pair in bad.items():
        assert camera.until_status(pair, lambda s, w=words: w in s.message).level == DiagnosticStatus.ERROR
        assert DEPTH not in camera.exchange(pair, "depth/preview")


def test_binning_that_k_has_already_is_not_applied_again(camera, pairs, assert_metres):
    for info in (camera.info, camera.right.info):
        set_fields(info, width=650, height=512, binning_x=2, binning_y=2)
    assert_metres(camera.exchange(pairs[0], DEPTH)[DEPTH])


def test_twelve_bits_in_sixteen(camera, pairs, assert_metres):
    deep = [raw_message(eye[..., 1].astype(np.uint16) * 16, "mono16") for eye in pairs[0]]
    assert_metres(camera.exchange(deep, DEPTH)[DEPTH])


def test_stamps_that_stand_still_do_not_pair_a_lost_frame_s_neighbour(camera, pairs, assert_metres):
    camera.exchange(pairs[0], DEPTH)
    camera.node.settled()
    with camera.ros.listen(f"/mishaps/{DEPTH}") as depths:
        for pair in (pairs[0], pairs[0], (None, pairs[1][1]), *[pairs[0]] * 3):
            camera.send(pair, stamp=5)
            camera.node.until(lambda: False, explain=None, limit_s=0.25)  # the camera's period
        assert "paired by their times of arrival" in camera.node.settled().message
    assert depths
    for depth in depths:
        assert np.nanpercentile(np.abs(pixels_of(depth) / pixels_of(depths[0]) - 1), 90) < 0.02
    assert_metres(depths[0])


@pytest.mark.parametrize("topic", ["camera/image_raw", "decklink/camera/image_raw"])
def test_the_dvrk_s_topics_are_found_under_the_namespace(ros, node, pairs, assert_metres, topic):
    with ros.camera(node, stereo=True, topic=topic) as camera:
        camera.calibrate(SMALL_RIG)
        assert_metres(camera.exchange(pairs[0], DEPTH)[DEPTH])
    assert f"found the camera on /mishaps/left/{topic} and" in node.log


def test_one_topic_with_both_eyes_and_an_opencv_file(ros, pairs, assert_metres, tmp_path):
    storage = cv2.FileStorage(str(tmp_path / "rig.yaml"), cv2.FILE_STORAGE_WRITE)
    left, right, pose = SMALL_RIG.left, SMALL_RIG.right, np.linalg.inv(SMALL_RIG.right_to_left())
    fields = {"M1": left.K, "D1": left.D, "M2": right.K, "D2": right.D, "R": pose[:3, :3], "T": pose[:3, 3]}
    for name, value in {**fields, "image_width": 325, "image_height": 256}.items():
        storage.write(name, value)
    storage.release()
    with (
        ros.start("depth_node", "/packed", mode=None, calibration=str(tmp_path / "rig.yaml")) as node,
        ros.camera(node.ready()) as camera,
    ):
        depth = camera.exchange(np.hstack(pairs[0]), DEPTH)[DEPTH]
        assert_metres(depth)
        assert depth.header.frame_id == "scope_rectified"
        status = camera.until_status(pairs[0][0], lambda status: "not two eyes" in status.message)
        assert "mode:=mono" in status.message
        transform = static_transform(ros, node)
    if transform:
        assert (transform.header.frame_id, transform.child_frame_id) == ("scope", "scope_rectified")
        q = transform.transform.rotation
        to_raw = cv2.Rodrigues(2 * np.array([q.x, q.y, q.z]))[0]  # for so small a turn
        rig = StereoCalibration.load(tmp_path / "rig.yaml")
        np.testing.assert_allclose(to_raw, rig.raw_to_rectified.T, atol=1e-5)
        assert np.abs(to_raw - to_raw.T).max() > 0.01


def static_transform(ros, node):
    try:
        from tf2_msgs.msg import TFMessage
    except ImportError:
        assert "/tf_static lacks scope to scope_rectified" in node.log
        return None
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    with ros.listen("/tf_static", TFMessage, latched) as messages:
        return node.until(lambda: messages)[0].transforms[0]


def test_a_replay_that_has_ended_is_no_missing_camera(ros, node, stereo_folder):
    with ros.start(
        "replay_node", "/mishaps", mode=None, source=str(stereo_folder), loop=False, wait_for="depth_node"
    ) as replay:
        assert replay.exit_status() == 0
    status = node.status(lambda status: "ended" in status.message and status["input_hz"] == 0)
    assert status.level == DiagnosticStatus.OK
