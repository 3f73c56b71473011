"""Both nodes on a stereo rig whose calibration comes on camera_info, with all that can be wrong with it."""

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from harness import NODES, PERIOD_NS
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.subscription import Subscription
from samples import FEATURE_INFO, MATCHES, SMALL_RIG, TRACKS, pixels_of, raw_message, read_matches, set_fields

from surgical_perception.camera.stereo_calibration import StereoCalibration

DEPTH = "depth/image"
IN_METRES = (DEPTH, "depth/points", "depth/filled")


@pytest.fixture(scope="module", params=NODES)
def node(ros, request):
    with ros.start(request.param, f"/stereo_{request.param}", mode=None) as node:
        yield node.ready()


@pytest.fixture
def camera(ros, node):
    with ros.camera(node, stereo=True) as camera:
        camera.calibrate(SMALL_RIG)
        yield camera
    assert "Traceback" not in node.log and node.settled()["dropped_inference"] == 0


@pytest.fixture(scope="module")
def frame(stereo_frame):
    return stereo_frame


@pytest.fixture
def pair(frame):
    return frame.image, frame.right


def assert_metres(camera, pair, frame):
    """The scene's median depth, which rectifying hardly changes."""
    if camera.node.name == "depth_node":
        z = pixels_of(camera.exchange(pair, DEPTH)[DEPTH])
    else:
        has_metres = lambda outputs: np.isfinite(read_matches(outputs[MATCHES]).z).any()  # noqa: E731
        z = read_matches(camera.exchange(pair, MATCHES, until=has_metres)[MATCHES]).z
    assert np.isfinite(z).mean() > 0.5
    assert np.nanmedian(z) == pytest.approx(np.median(frame.depth_m), rel=0.1)


@pytest.fixture
def assert_no_metres(camera, pair):
    def check(bad_pair, words):
        """Returns the status. The words must come while nobody subscribes."""
        node = camera.node
        status = camera.until_status(bad_pair, lambda status: words in status.message)
        assert status.level == DiagnosticStatus.ERROR
        if node.name == "feature_node":
            rows = read_matches(camera.exchange(bad_pair, MATCHES)[MATCHES])
            assert len(rows.id) > 30 and np.isnan([rows.x, rows.y, rows.z]).all()
            return status
        camera.subscribe(*IN_METRES)
        node.until(lambda: all(map(Subscription.get_publisher_count, camera.subscriptions.values())))
        for eye in (camera, camera.right):
            eye.images.wait_for_all_acked()
        before = node.settled()["frames_received"]
        stamp = camera.send(bad_pair)
        node.status(lambda status: status["frames_received"] > before and not status["frames_pending"])
        # Outputs come in order, so none of that frame can follow a good one's.
        camera.calibrate(SMALL_RIG)
        camera.exchange(pair, *IN_METRES)
        assert not camera.outputs[stamp]
        return status

    return check


def test_a_good_rig_gives_metres_and_a_calm_status(camera, pair, frame):
    assert_metres(camera, pair, frame)
    status = camera.until_status(pair, lambda status: status.level == DiagnosticStatus.OK)
    assert status["vertical_px"] < 0.5 and status["skew_ms"] == 0
    size = "working_px" if camera.node.name == "depth_node" else "tracking_px"
    assert f"{size} {status.values[size]}" in camera.node.log


def right_p(index, change):
    P = SMALL_RIG.right.P.flatten()
    P[index] = change(P[index])
    return {"p": P}


FAULTS = {
    "zero": ({"k": np.zeros(9), "p": np.zeros(12), "width": 0, "height": 0}, "K is all zeros"),
    "nan": ({"p": np.full(12, np.nan)}, "must be finite"),
    "another size": ({"width": 320, "height": 240}, "the right for 320x240"),
    "no baseline": (right_p(3, lambda _: 0), "no baseline; calibrate both eyes together"),
    "reversed": (right_p(3, lambda tx: -tx), "swap the left and right calibrations"),
    "millimetres": (right_p(3, lambda tx: 1000 * tx), "probably in millimetres; if so, divide"),
    "not a pair": (right_p(6, lambda cy: cy + 3), "not a rectified pair"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_calibration_gives_no_metres_and_names_the_fix(camera, pair, assert_no_metres, fault):
    fields, words = FAULTS[fault]
    set_fields(camera.right.info, **fields)
    assert "calibration:=PATH" in assert_no_metres(pair, words).message


def test_swapped_eyes_are_named(pair, assert_no_metres):
    assert_no_metres(pair[::-1], "swapped")


def test_a_small_vertical_error_warns_and_keeps_the_metres(camera, pair, frame):
    lowered = pair[0], cv2.warpAffine(pair[1], np.array([[1, 0, 0], [0, 1, 1.3]]), pair[1].shape[1::-1])
    status = camera.until_status(
        lowered, lambda s: s.level == DiagnosticStatus.WARN and "vertically" in s.message
    )
    assert status["vertical_px"] == pytest.approx(1.3, abs=0.3) and "calibrate again" in status.message
    assert_metres(camera, lowered, frame)


def test_a_large_vertical_error_withholds_the_metres(pair, assert_no_metres):
    status = assert_no_metres((pair[0], np.roll(pair[1], 6, axis=0)), "metres are withheld")
    assert status["vertical_px"] == pytest.approx(6, abs=0.5)


def test_eyes_of_different_size_give_no_metres(camera, pair, assert_no_metres):
    set_fields(camera.right.info, height=200)
    assert_no_metres((pair[0], pair[1][:200]), "and the right for 325x200")


def on_a_finer_sensor(camera, factor, offset, **fields):
    shift_x, shift_y = np.add(offset, (factor - 1) / 2)
    to_sensor = np.array([[factor, 0, shift_x], [0, factor, shift_y], [0, 0, 1]])
    for info in (camera.info, camera.right.info):
        k, p = ((to_sensor @ matrix.reshape(3, -1)).ravel() for matrix in (info.k, info.p))
        set_fields(info, k=k, p=p, **fields)


def test_binning_and_roi_are_honoured(camera, pair, frame):
    on_a_finer_sensor(camera, 2, (40, 20), width=800, height=600, binning_x=2, binning_y=2)
    for info in (camera.info, camera.right.info):
        set_fields(info.roi, x_offset=40, y_offset=20, width=650, height=512)
    camera.until_status((pair[0][:64], pair[1][:64]), lambda status: "is for 325x256" in status.message)
    assert_metres(camera, pair, frame)


def test_camera_info_may_come_late_and_once(ros, node, pair, frame):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    with ros.camera(node, stereo=True, info_qos=latched) as camera:
        camera.calibrate(StereoCalibration.pinhole(64, 64, 50, 0.004))
        camera.until_status(pair, lambda status: "is for 64x64" in status.message)
        camera.calibrate(SMALL_RIG)
        for eye in (camera, camera.right):
            eye.infos.publish(eye.info)
            eye.info = None
        assert_metres(camera, pair, frame)


@pytest.mark.parametrize("skew_ms", [12, -12])
def test_stamps_may_differ_and_the_skew_is_reported(camera, pair, frame, skew_ms):
    camera.right.delay_ns = skew_ms * 10**6
    assert_metres(camera, pair, frame)
    assert camera.node.settled()["skew_ms"] == skew_ms


def test_a_frame_that_lost_its_partner_is_counted_and_not_given_another(camera, pair):
    topic = DEPTH if camera.node.name == "depth_node" else MATCHES
    camera.exchange(pair, topic)
    before = camera.node.settled()["dropped_unpaired"]
    lonely = [camera.send((pair[0], None)), camera.send((None, pair[1]))]
    last = camera.send(pair)
    camera.node.until(lambda: camera.outputs[last])
    assert camera.node.settled()["dropped_unpaired"] == before + 2
    assert not any(camera.outputs[stamp] for stamp in lonely)


def test_a_broken_right_view_drops_the_pair(camera, pair, frame):
    broken = pair[0], raw_message(pair[1], "h264")
    assert camera.until_status(broken, lambda s: "'h264' is unknown" in s.message)["dropped_encoding"] > 0
    assert_metres(camera, (pair[0], raw_message(pair[1][..., ::-1], "bgr8", padding=5)), frame)


def test_pairing_and_tracks_start_again_when_time_jumps_back(camera, pair):
    topic = DEPTH if camera.node.name == "depth_node" else MATCHES
    camera.exchange(pair, topic)
    before = camera.node.settled()
    camera.send((pair[0], None))
    camera.send(pair, stamp=3)
    message = camera.node.until(lambda: camera.outputs[3].get(topic))
    after = camera.node.settled()
    assert [after[key] - before[key] for key in ("time_jumps", "dropped_unpaired")] == [1, 1]
    assert topic == DEPTH or not read_matches(message).age.any()


def test_eyes_on_different_clocks_are_explained(camera, pair):
    camera.right.delay_ns = -(10**5) * PERIOD_NS
    status = camera.until_status(pair, lambda status: "stamp by one clock" in status.message)
    assert status["skew_ms"] == pytest.approx(camera.right.delay_ns / 1e6, rel=0.01)


def test_a_silent_eye_is_named(camera, pair):
    words = f"no frames on {camera.node.namespace}/right/image_raw"
    assert camera.until_status((pair[0], None), lambda s: words in s.message)["dropped_unpaired"] > 0


def test_full_hd_with_every_output(camera, pair):
    depth_topics = (*IN_METRES, "depth/disparity", "depth/color", "depth/preview", "depth/confidence")
    topics = depth_topics if camera.node.name == "depth_node" else (MATCHES, FEATURE_INFO, TRACKS)
    on_a_finer_sensor(camera, 6, (0, 0), width=1920, height=1080)
    large = [image.repeat(6, 0).repeat(6, 1)[:1080, :1920] for image in pair]
    for _ in range(3):
        outputs = camera.exchange(large, *topics)
    assert (outputs[topics[-1]].width, outputs[topics[-1]].height) == (1920, 1080)
