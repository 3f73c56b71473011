"""What cameras really send, to each node."""

import signal

import numpy as np
import pytest
from harness import NODES
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from samples import (
    BAYER,
    COLOR,
    DEPTH,
    FEATURE_INFO,
    INFO,
    MATCHES,
    PINHOLE,
    TRACKS,
    assert_depth,
    assert_features,
    difference,
    encoded,
    pixels_of,
    raw_message,
    read_matches,
)
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from surgical_perception.pictures import draw_tracks
from surgical_perception.ros.geometry_messages import camera_info_message


@pytest.fixture(params=NODES)
def node(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def result(node):
    """The node's main topic."""
    return DEPTH if node.name == "depth_node" else MATCHES


@pytest.fixture
def info(node):
    return INFO if node.name == "depth_node" else FEATURE_INFO


@pytest.fixture
def assert_result(result, depth_of, tracks_of):
    def check(message, image):
        if result == DEPTH:
            assert_depth(message, depth_of(image).depth)
        else:
            assert_features(message, tracks_of(image))

    return check


@pytest.fixture
def assert_reads(result, info, assert_result):
    """That the node gives for `frame` what the Python API gives for `image`."""

    def check(camera, frame, image):
        camera.calibrate(PINHOLE)
        # Another size ends all tracks.
        camera.exchange(image[:16, :16], result)
        topics = (result, info) if image.shape == (256, 320, 3) else (result,)
        assert_result(camera.exchange(frame, *topics)[result], image)

    return check


def test_cameras_of_either_reliability_may_come_and_go(ros, node, scene, assert_reads):
    def reliabilities():
        subscriptions = ros.get_subscriptions_info_by_topic(f"{node.namespace}/image_raw")
        return [subscription.qos_profile.reliability for subscription in subscriptions]

    for qos in (qos_profile_sensor_data, QoSProfile(depth=1)) * 2:
        with ros.camera(node, qos=qos, info_qos=qos) as camera:
            assert_reads(camera, scene, scene)
            node.until(lambda qos=qos: reliabilities() == [qos.reliability])


def test_padded_rows_give_the_same_result(camera, scene, assert_reads):
    assert_reads(camera, raw_message(scene, "rgb8", padding=13), scene)


def test_encodings_are_converted(camera, scene, result, info):
    def assert_shows(outputs, expected, tolerance):
        if result == MATCHES:
            rows = read_matches(outputs[MATCHES])
            points = np.column_stack([rows.u, rows.v]), np.column_stack([rows.u_prev, rows.v_prev])
            expected = draw_tracks(expected, *points, rows.age)
        assert difference(pixels_of(outputs[picture]), expected) <= tolerance, encoding

    picture = COLOR if result == DEPTH else TRACKS
    exact = ["rgb8", "bgr8", "rgba8", "bgra8", "mono8", "mono16"]
    bayer = [*(f"bayer_{pattern}8" for pattern in BAYER), "bayer_rggb16"]
    camera.calibrate(PINHOLE)
    for encoding in [*exact, *bayer, "uyvy", "yuv422", "yuyv", "yuv422_yuy2"]:
        message, expected = encoded(scene, encoding, padding=2)
        assert_shows(camera.exchange(message, result, info, picture), expected, 0 if encoding in exact else 4)


@pytest.mark.parametrize(
    ("message", "cause", "words"),
    [
        (raw_message(np.zeros((32, 32), np.uint8), "h264"), "encoding", "'h264' is unknown"),
        (Image(encoding="rgb8", width=32, height=32, step=96, data=bytes(99)), "short_data", "has 99 bytes"),
        (Image(encoding="rgb8"), "size", "the frame is 0x0"),
        (raw_message(np.zeros((16, 8193), np.uint8), "mono8"), "size", "the frame is 8193x16"),
    ],
    ids=["encoding", "short", "empty", "huge"],
)
def test_a_broken_frame_is_dropped_counted_and_named(
    camera, scene, result, assert_reads, message, cause, words
):
    node = camera.node
    camera.exchange(scene, result)
    before = node.settled()[f"dropped_{cause}"]
    stamps = []
    for count in (1, 2, 3):
        stamps.append(camera.send(message))
        node.status(lambda status, total=before + count: status[f"dropped_{cause}"] == total)
    camera.until_status(message, lambda status: words in status.message and words[:12] in node.log)
    assert_reads(camera, scene, scene)
    assert not any(camera.outputs[stamp] for stamp in stamps)
    assert node.log.count(words) < node.settled()[f"dropped_{cause}"] - before


def test_the_size_may_change(camera, scene, assert_reads):
    for image in (scene, scene[20:221, 10:313], scene.repeat(2, 0)[:500], scene):
        assert_reads(camera, image, image)


def test_the_newest_frame_wins_and_every_frame_is_counted(camera, scene, result):
    node = camera.node
    camera.exchange(scene, result)
    before = node.settled()
    # Frozen, the node finds the whole burst waiting, however fast this machine is.
    node.process.send_signal(signal.SIGSTOP)
    stamps = [camera.send(scene[:64, :64]) for _ in range(5)]
    node.process.send_signal(signal.SIGCONT)
    node.until(lambda: camera.outputs[stamps[-1]])
    after = node.settled()
    received, published, superseded = (
        after[key] - before[key] for key in ("frames_received", "frames_published", "dropped_superseded")
    )
    assert received == 5 == published + superseded
    assert superseded > 0
    assert after["latency_ms"] > 0


def test_time_may_jump_back(camera, scene, result, assert_reads, assert_result):
    assert_reads(camera, scene, scene)
    before = camera.node.settled()["time_jumps"]
    flipped = scene[::-1]
    camera.send(flipped, stamp=-5)
    assert_result(camera.node.until(lambda: camera.outputs[-5].get(result)), flipped)
    assert camera.node.settled()["time_jumps"] == before + 1


def test_silence_lists_the_cameras_in_sight(ros, node):
    topics = {"/a/left/image_raw": Image, "/b/image_color": Image, "/c/image_raw/compressed": CompressedImage}
    topics |= {"/d/left/image_raw": Image, "/d/right/image_raw": Image}
    publishers = [ros.create_publisher(message_type, topic, 1) for topic, message_type in topics.items()]
    message = node.status(lambda status: all(topic in status.message for topic in topics)).message
    node.logs("/c/image_raw/compressed")
    for publisher in publishers:
        ros.destroy_publisher(publisher)
    assert f"no frames on {node.namespace}/image_raw" in message
    assert "/a/left/image_raw (camera:=/a/left mode:=mono)" in message
    assert "(camera:=/b mode:=mono image:=image_color)" in message
    assert "(camera:=/c mode:=mono transport:=compressed)" in message
    assert "/d/right/image_raw (camera:=/d mode:=stereo)" in message
    assert "/preview" not in message


def test_camera_info_latched_once_with_another_stamp_is_used(ros, node, scene, result, info):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    with ros.camera(node, info_qos=latched) as camera:
        message = camera_info_message(PINHOLE.pinhole(320, 256, 333, 333, 160, 128), Header())
        node.process.send_signal(signal.SIGSTOP)
        camera.infos.publish(message)
        node.process.send_signal(signal.SIGCONT)
        outputs = camera.exchange(scene, info, result, until=lambda outputs: outputs[info].k[0] == 333)
    assert outputs[info].header == outputs[result].header
