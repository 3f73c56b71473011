"""A mock dVRK: 1300x1024 raw views, stamps apart, a slash in frame_id, and a dummy CameraInfo."""

import cv2
import numpy as np
import pytest
from samples import (
    DVRK_RIG,
    FEATURE_INFO,
    MATCHES,
    SMALL_RIG,
    difference,
    pixels_of,
    read_cloud,
    read_matches,
    write_rig,
)

from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.sources.rendered import RenderedSource

NAMES = ("image", "color", "camera_info", "points", "disparity", "confidence", "filled")


def rectified(image, eye):
    maps = cv2.initUndistortRectifyMap(
        eye.K, eye.D, eye.R, eye.P[:, :3], (eye.width, eye.height), cv2.CV_32FC1
    )
    return cv2.remap(image, *maps, cv2.INTER_LINEAR)


def relative_errors(xyz, frame, rig):
    """Of the known points, each against the true surface on its ray in the raw left camera."""
    raw = xyz[np.isfinite(xyz[:, 2])].astype(float) @ rig.left.R
    pixels = cv2.projectPoints(raw, np.zeros(3), np.zeros(3), rig.left.K, rig.left.D)[0][:, 0]
    u, v = pixels.round().astype(int).clip(0, (rig.width - 1, rig.height - 1)).T
    return np.abs(raw[:, 2] / frame.depth_m[v, u] - 1)


@pytest.fixture(scope="module")
def frame():
    return next(iter(RenderedSource(rig=DVRK_RIG, stereo=True)))


@pytest.fixture(scope="module")
def play(ros, frame, tmp_path_factory):
    folder = write_rig(tmp_path_factory.mktemp("dvrk"), DVRK_RIG)

    def run(name, *topics):
        with (
            ros.start(name, "/dvrk", mode=None, calibration=folder) as node,
            ros.camera(node.ready(), stereo=True, qos=1) as camera,
        ):
            camera.calibrate(StereoCalibration.pinhole(320, 240, 430, 0.004))
            camera.right.info = camera.info
            for delay_ms in (-12, 5, 12):
                camera.right.delay_ns = delay_ms * 10**6
                outputs = camera.exchange((frame.image, frame.right), *topics)
            status = node.settled()
        assert status["skew_ms"] == 12 and status["vertical_px"] < 1
        headers = [message.header for message in outputs.values()]
        assert headers == headers[:1] * len(topics) and headers[0].frame_id == "scope"
        assert camera.stamp_of(camera.tick_of(headers[0])) == headers[0].stamp  # the left eye's
        return [outputs[topic] for topic in topics]

    return run


@pytest.fixture(scope="module")
def outputs(play):
    return dict(zip(NAMES, play("depth_node", *(f"depth/{name}" for name in NAMES)), strict=True))


def test_the_cloud_lies_within_one_percent_of_the_truth(outputs, frame):
    xyz = np.dstack(read_cloud(outputs["points"])[:3]).reshape(-1, 3)
    errors = relative_errors(xyz, frame, DVRK_RIG)
    assert len(errors) > 0.7 * len(xyz) and np.median(errors) < 0.01


def test_depth_colour_camera_info_and_cloud_agree(outputs, frame):
    depth, color, info = pixels_of(outputs["image"]), pixels_of(outputs["color"]), outputs["camera_info"]
    assert depth.shape == color.shape[:2] == (info.height, info.width) == (1024, 1300)
    assert not any(info.d) and info.p.tolist() == DVRK_RIG.left.P.ravel().tolist()
    assert difference(color, rectified(frame.image, DVRK_RIG.left)) < 0.5
    x, y, z, rgb = read_cloud(outputs["points"])
    v, u = np.mgrid[:1024:4, :1300:4]
    np.testing.assert_array_equal(z, depth[v, u])
    np.testing.assert_allclose(
        [x, y], [(u - info.k[2]) / info.k[0] * z, (v - info.k[5]) / info.k[4] * z], atol=1e-7
    )
    assert np.array_equal(rgb, color[v, u])


def test_disparity_gives_the_depth_by_the_rule_of_its_message(outputs):
    message, depth = outputs["disparity"], pixels_of(outputs["image"])
    assert DVRK_RIG.disparity_at_infinity_px < -50
    disparity = pixels_of(message.image)
    valid = disparity >= message.min_disparity
    assert np.array_equal(disparity < message.min_disparity, np.isnan(depth))
    np.testing.assert_allclose(message.f * message.t / disparity[valid], depth[valid], rtol=1e-4)
    assert disparity.max() <= message.max_disparity


def test_only_filled_has_guesses(outputs):
    depth, filled, confidence = (pixels_of(outputs[name]) for name in ("image", "filled", "confidence"))
    known = np.isfinite(depth)
    assert np.array_equal(filled[known], depth[known])
    guesses = filled[~known & np.isfinite(filled)]
    assert guesses.size > 0.3 * (~known).sum()
    assert np.median(guesses) == pytest.approx(np.median(depth[known]), rel=0.5)
    assert not confidence[~known].any() and 0.5 < np.median(confidence[known]) <= 1


def test_features_lie_within_one_percent_of_the_truth(play, frame):
    matches, info = play("feature_node", MATCHES, FEATURE_INFO)
    rows = read_matches(matches)
    xyz = np.column_stack([rows.x, rows.y, rows.z])
    errors, known = relative_errors(xyz, frame, DVRK_RIG), np.isfinite(rows.z)
    assert len(errors) > 0.6 * len(xyz) > 200 and np.median(errors) < 0.01
    for P, u, v in ((info.p, rows.u, rows.v), (DVRK_RIG.right.P, rows.u_right, rows.v_right)):
        a, b, w = P.reshape(3, 4) @ np.column_stack([xyz, np.ones(len(xyz))])[known].T
        np.testing.assert_allclose(a / w, u[known], atol=0.01)
        assert np.median(np.abs(b / w - v[known])) < 1


def test_image_rect_topics_are_not_rectified_again_and_the_limit_is_a_parameter(ros, stereo_frame):
    frame = stereo_frame
    left, right = rectified(frame.image, SMALL_RIG.left), rectified(frame.right, SMALL_RIG.right)
    remaps = ["-r", "left/image_raw:=left/image_rect_color", "-r", "right/image_raw:=right/image_rect_color"]
    with (
        ros.start(
            "depth_node",
            "/rect",
            remaps,
            mode=None,
            max_vertical_error=0.03,
            max_scale_doubt=1,
            working_px=256,
        ) as node,
        ros.camera(node.ready(), stereo=True, topic="image_rect_color") as camera,
    ):
        camera.calibrate(SMALL_RIG)
        outputs = camera.exchange((left, np.roll(right, 6, axis=0)), "depth/points", "depth/color")
    assert "working_px 256" in node.log
    assert np.array_equal(pixels_of(outputs["depth/color"]), left)
    xyz = np.dstack(read_cloud(outputs["depth/points"])[:3]).reshape(-1, 3)
    assert np.median(relative_errors(xyz, frame, SMALL_RIG)) < 0.03
