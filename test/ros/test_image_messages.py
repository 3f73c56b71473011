import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from samples import compressed, difference, encoded, raw_message
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from surgical_perception.ros.image_messages import compressed_message, image_message
from surgical_perception.sources.image_decoding import ENCODINGS, BrokenFrame, rgb_from_message

pictures = arrays(np.uint8, st.tuples(st.integers(16, 24), st.integers(16, 24), st.just(3)))
LOSSLESS = [f"{layout}{bits}" for layout in ("rgb", "bgr", "rgba", "bgra", "mono") for bits in (8, 16)]


@given(pictures, st.sampled_from(LOSSLESS), st.integers(0, 9), st.booleans())
def test_any_padding_and_byte_order_give_the_same_pixels(rgb, encoding, padding, big_endian):
    message, expected = encoded(rgb, encoding, padding=padding, big_endian=big_endian)
    assert np.array_equal(rgb_from_message(message), expected)


@given(
    st.sampled_from([*ENCODINGS, "", "32FC1"]),
    *[st.integers(0, 40)] * 2,
    st.integers(0, 330),
    st.integers(0, 9000),
)
def test_any_header_gives_an_image_of_its_size_or_a_named_cause(encoding, width, height, step, size):
    message = Image(encoding=encoding, width=width, height=height, step=step, data=bytes(size))
    try:
        assert rgb_from_message(message).shape == (height, width, 3)
    except BrokenFrame as error:
        assert error.cause in ("encoding", "size", "short_data")


def test_rgb8_is_not_copied(scene):
    message = raw_message(scene, "rgb8")
    assert np.shares_memory(rgb_from_message(message), np.frombuffer(message.data, np.uint8))


def test_a_compressed_bayer_mosaic_comes_out_in_colour(scene):
    mosaic = np.frombuffer(encoded(scene, "bayer_grbg8")[0].data, np.uint8).reshape(256, 320, 1)
    message = compressed(mosaic, ".png")
    message.format = "bayer_grbg8; png compressed "
    assert difference(rgb_from_message(message), scene) < 4


def test_cv_bridge_reads_what_we_write(scene, monkeypatch):
    bridge = pytest.importorskip("cv_bridge").CvBridge()
    if (
        cv2.CV_8UC2 == 32
    ):  # OpenCV 5 moved the channel count in its type codes, and PyPI's cv_bridge predates it
        monkeypatch.setattr("cv_bridge.boost.cv_bridge_boost.CV_MAT_CNWrap", lambda code: code // 32 + 1)
    depth = np.where(scene[..., 0] > 100, scene[..., 1] / 1000, np.nan).astype(np.float32)[:, ::2]
    np.testing.assert_array_equal(bridge.imgmsg_to_cv2(image_message(depth, Header())), depth)
    assert np.array_equal(bridge.imgmsg_to_cv2(image_message(scene, Header()), "bgr8"), scene[..., ::-1])
    assert (
        difference(bridge.compressed_imgmsg_to_cv2(compressed_message(scene, Header())), scene[..., ::-1]) < 4
    )
