"""One node, with every output of a frame together."""

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile
from samples import MATCHES, SMALL_RIG, pixels_of, raw_message, read_matches
from sensor_msgs.msg import Image

from surgical_perception.ros.outputs import METRIC
from surgical_perception.ros.perception_node import PerceptionNode


def test_under_overload_a_frame_has_all_its_outputs_or_none(ros, stereo_frame):
    topics = {
        topic
        for topic in PerceptionNode.OUTPUTS
        if not topic.startswith(("relative", "anchors/m", "/tf", "odometry"))
    }
    pair = stereo_frame.image, stereo_frame.right
    with (
        ros.start("perception_node", "/all", mode=None) as node,
        ros.camera(node.ready(), stereo=True) as camera,
    ):
        camera.calibrate(SMALL_RIG)
        first = camera.exchange(pair, *topics)
        node.settled()
        burst = [camera.send(pair) for _ in range(4)]
        node.until(lambda: set(camera.outputs[burst[-1]]) == topics)
        ignored = np.zeros((256, 325), np.uint8)
        ignored[:, :125] = 1
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        ros.create_publisher(Image, "/all/ignore_mask", latched).publish(raw_message(ignored, "mono8"))
        ignoring = camera.exchange(
            pair, *topics, until=lambda outputs: read_matches(outputs[MATCHES]).u.min() > 99
        )
    assert all(set(camera.outputs[stamp]) in (set(), topics) for stamp in burst)
    assert len({(message.header.frame_id, message.header.stamp.nanosec) for message in first.values()}) == 1
    rows, depth = read_matches(first[MATCHES]), pixels_of(first[f"{METRIC}image"])
    assert np.nanmedian(np.abs(depth[rows.v.round().astype(int), rows.u.round().astype(int)] - rows.z)) < 1e-4
    mask, tissue = pixels_of(first["instruments/mask"]), pixels_of(first[f"{METRIC}tissue"])
    assert set(np.unique(mask)) == {0, 255} and not mask[rows.v.astype(int), rows.u.astype(int)].any()
    np.testing.assert_array_equal(tissue, np.where(mask, np.nan, depth))
    assert (
        np.isnan(pixels_of(ignoring[f"{METRIC}image"])[:, :100]).all()
        and read_matches(ignoring[MATCHES]).u.min() > 99
    )
