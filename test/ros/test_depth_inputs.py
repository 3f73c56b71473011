"""What cameras really send."""

import signal
import sys

import numpy as np
import psutil
import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from samples import (
    BAYER,
    COLOR,
    DEPTH,
    INFO,
    PINHOLE,
    assert_depth,
    difference,
    encoded,
    pixels_of,
    raw_message,
)
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from surgical_perception.ros.geometry_messages import camera_info_message


def calibrated_exchange(camera, frame, *topics):
    camera.calibrate(PINHOLE)
    return camera.exchange(frame, INFO, *topics)


def test_cameras_of_either_reliability_may_come_and_go(ros, depth_node, scene, depth_of):
    def reliabilities():
        subscriptions = ros.get_subscriptions_info_by_topic("/rig/left/image_raw")
        return [subscription.qos_profile.reliability for subscription in subscriptions]

    for qos in (qos_profile_sensor_data, QoSProfile(depth=1)) * 2:
        with ros.camera(depth_node, qos=qos, info_qos=qos) as camera:
            assert_depth(calibrated_exchange(camera, scene, DEPTH)[DEPTH], depth_of(scene).depth)
            depth_node.until(lambda qos=qos: reliabilities() == [qos.reliability])


def test_padded_rows_give_the_same_depth(camera, scene):
    plain, padded = (
        calibrated_exchange(camera, raw_message(scene, "rgb8", padding), DEPTH)[DEPTH] for padding in (0, 13)
    )
    assert np.isfinite(pixels_of(plain)).any()
    np.testing.assert_array_equal(pixels_of(padded), pixels_of(plain))


def test_encodings_are_converted(camera, scene):
    exact = ["rgb8", "bgr8", "rgba8", "bgra8", "mono8", "mono16"]
    lossy = [
        *(f"bayer_{pattern}8" for pattern in BAYER),
        "bayer_rggb16",
        "uyvy",
        "yuv422",
        "yuyv",
        "yuv422_yuy2",
    ]
    for encoding in exact + lossy:
        message, expected = encoded(scene, encoding, padding=2)
        color = pixels_of(calibrated_exchange(camera, message, COLOR)[COLOR])
        assert difference(color, expected) <= (0 if encoding in exact else 4), encoding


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
def test_a_broken_frame_is_dropped_counted_and_named(camera, scene, message, cause, words):
    node = camera.node
    camera.exchange(scene, DEPTH)
    before = node.settled()[f"dropped_{cause}"]
    stamps = []
    for count in (1, 2, 3):
        stamps.append(camera.send(message))
        node.status(lambda status, total=before + count: status[f"dropped_{cause}"] == total)
    camera.until_status(message, lambda status: words in status.message and words in node.log)
    assert np.isfinite(pixels_of(camera.exchange(scene, DEPTH)[DEPTH])).any()
    assert not any(camera.outputs[stamp] for stamp in stamps)
    assert node.log.count(words) < node.settled()[f"dropped_{cause}"] - before


def test_the_size_may_change(camera, scene, depth_of):
    camera.calibrate(PINHOLE)
    for image in (scene, scene[20:221, 10:313], scene.repeat(2, 0), scene):
        topics = (DEPTH, INFO) if image is scene else (DEPTH,)
        assert_depth(camera.exchange(image, *topics)[DEPTH], depth_of(image).depth)


def test_the_newest_frame_wins_and_every_frame_is_counted(camera, scene):
    node = camera.node
    camera.exchange(scene, DEPTH)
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


def test_time_may_jump_back(camera, scene, depth_of):
    calibrated_exchange(camera, scene, DEPTH)
    before = camera.node.settled()["time_jumps"]
    flipped = scene[::-1]
    camera.send(flipped, stamp=-5)
    assert_depth(camera.node.until(lambda: camera.outputs[-5].get(DEPTH)), depth_of(flipped).depth)
    assert camera.node.settled()["time_jumps"] == before + 1


STALLING_SUBSCRIBER = """
import os, rclpy, signal
from sensor_msgs.msg import Image
rclpy.init()
node = rclpy.create_node("staller")
freeze = lambda _: os.kill(os.getpid(), signal.SIGSTOP)
node.create_subscription(Image, "/rig/left/relative_depth/image", freeze, 5)
rclpy.spin(node)
"""


def test_a_frozen_subscriber_does_not_stall_the_node(ros, camera, scene):
    large = scene.repeat(4, 0).repeat(4, 1)
    with ros.start("staller", "/", command=[sys.executable, "-c", STALLING_SUBSCRIBER]) as staller:
        try:
            while psutil.Process(staller.process.pid).status() != psutil.STATUS_STOPPED:
                camera.exchange(scene, DEPTH)
            # More than the shared-memory segment holds.
            sizes = [len(camera.exchange(large, DEPTH).pop(DEPTH).data) for _ in range(30)]
        finally:
            staller.process.send_signal(signal.SIGCONT)
    assert sizes == [1280 * 1024 * 4] * 30


def test_silence_lists_the_cameras_in_sight(ros, depth_node):
    topics = {"/a/left/image_raw": Image, "/b/image_color": Image, "/c/image_raw/compressed": CompressedImage}
    publishers = [ros.create_publisher(message_type, topic, 1) for topic, message_type in topics.items()]
    message = depth_node.status(lambda status: all(topic in status.message for topic in topics)).message
    depth_node.logs("/c/image_raw/compressed")
    for publisher in publishers:
        ros.destroy_publisher(publisher)
    assert "no frames on /rig/left/image_raw" in message
    assert "/a/left/image_raw (camera:=/a/left mode:=mono)" in message
    assert "(camera:=/b mode:=mono image:=image_color)" in message
    assert "(camera:=/c mode:=mono transport:=compressed)" in message
    assert "/relative_depth/preview" not in message


def test_camera_info_latched_once_with_another_stamp_is_used(ros, depth_node, scene):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    with ros.camera(depth_node, info_qos=latched) as camera:
        info = camera_info_message(PINHOLE.pinhole(320, 256, 333, 333, 160, 128), Header())
        depth_node.process.send_signal(signal.SIGSTOP)
        camera.infos.publish(info)
        depth_node.process.send_signal(signal.SIGCONT)
        outputs = camera.exchange(scene, INFO, DEPTH, until=lambda outputs: outputs[INFO].k[0] == 333)
    assert outputs[INFO].header == outputs[DEPTH].header
