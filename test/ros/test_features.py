import numpy as np
import pytest
from samples import (
    DISTORTED,
    FEATURE_INFO,
    MATCHES,
    PINHOLE,
    TRACKS,
    assert_features,
    pixels_of,
    read_matches,
)

from surgical_perception.pictures import draw_tracks


@pytest.fixture
def node(feature_node):
    return feature_node


@pytest.fixture
def follow(camera, scene):
    """Sends one frame, once, and returns its rows. It starts with no tracks."""
    camera.calibrate(PINHOLE)
    camera.exchange(np.zeros_like(scene), MATCHES, FEATURE_INFO, until=lambda o: o[FEATURE_INFO].k[0] == 260)
    camera.node.settled()

    def send(image, stamp=None):
        stamp = camera.send(image, stamp)
        return read_matches(camera.node.until(lambda: camera.outputs[stamp].get(MATCHES)))

    return send


def test_every_output_belongs_to_the_rectified_frame(camera, scene, tracks_of):
    camera.exchange(scene[:64], MATCHES)
    camera.calibrate(DISTORTED)
    outputs = camera.exchange(scene, MATCHES, FEATURE_INFO, TRACKS)
    expected = tracks_of(scene, calibration=DISTORTED)
    assert_features(outputs[MATCHES], expected)
    names = "x y z u v u_prev v_prev dt u_right v_right id age score"
    assert {field.name: field.datatype for field in outputs[MATCHES].fields} == {
        name: 6 if name in ("id", "age") else 7 for name in names.split()
    }
    rows = read_matches(outputs[MATCHES])
    assert np.isnan([rows.x, rows.y, rows.z, rows.u_right, rows.v_right]).all()
    assert ((rows.score > 0) & (rows.score <= 1)).all()
    now, before = np.column_stack([rows.u, rows.v]), np.column_stack([rows.u_prev, rows.v_prev])
    assert np.array_equal(pixels_of(outputs[TRACKS]), draw_tracks(expected.image, now, before, rows.age))
    info = outputs[FEATURE_INFO]
    assert (any(info.d), info.p.tolist()) == (False, PINHOLE.P.ravel().tolist())
    assert info.header == outputs[MATCHES].header == outputs[TRACKS].header
    assert (info.header.frame_id, info.header.stamp.nanosec) == ("scope", 7)


def test_tracks_follow_the_image_and_keep_their_ids(follow, scene):
    first, second = follow(scene, 10**6), follow(np.roll(scene, (2, 5), (0, 1)), 10**6 + 3)
    assert np.isnan([first.u_prev, first.v_prev, first.dt]).all() and not first.age.any()
    _, before, now = np.intersect1d(first.id, second.id, return_indices=True)
    assert len(now) > 0.7 * len(first.id)
    assert np.array_equal([second.u_prev[now], second.v_prev[now]], [first.u[before], first.v[before]])
    assert np.median(np.hypot(second.u - second.u_prev - 5, second.v - second.v_prev - 2)[now]) < 0.3
    assert set(second.dt[now]) == {3} and set(second.age[now]) == {1}
    assert np.isnan(np.delete(second.dt, now)).all()


def test_dt_reaches_back_over_a_frame_that_was_dropped(camera, follow, scene):
    follow(scene, 2 * 10**6)
    camera.send(scene[:8], 2 * 10**6 + 1)
    rows = follow(scene, 2 * 10**6 + 5)
    assert set(rows.dt[rows.age > 0]) == {5}


@pytest.mark.parametrize("change", ["time", "size", "calibration"])
def test_a_break_starts_new_tracks_with_new_ids(camera, follow, scene, change):
    follow(scene)
    before = follow(scene)
    assert before.age.any()
    if change == "calibration":
        camera.calibrate(DISTORTED)
        camera.infos.publish(camera.info)
        camera.infos.wait_for_all_acked()
        camera.node.settled()
    after = follow(scene[:-2] if change == "size" else scene, 5 if change == "time" else None)
    assert after.id.min() > before.id.max()
    assert not after.age.any() and np.isnan([after.u_prev, after.dt]).all()


@pytest.mark.parametrize("level", [0, 255, 60], ids=["black", "white", "covered"])
def test_a_blind_lens_gives_an_empty_cloud(follow, scene, level):
    assert len(follow(scene).id) > 30
    noise = np.random.default_rng(0).normal(0, 1, scene.shape)
    assert len(follow((level + noise).clip(0, 255).astype(np.uint8)).id) == 0


def test_the_border_gives_no_features(follow, scene):
    rows = follow(scene * (np.hypot(*np.ogrid[-128:128, -160:160]) < 120)[..., None])
    assert len(rows.id) > 30 and np.hypot(rows.u - 160, rows.v - 128).max() < 119


def test_unusable_camera_info_gives_raw_pixels_and_says_so(camera, scene, tracks_of):
    camera.calibrate(DISTORTED).height = 240
    status = camera.until_status(scene[:64], lambda status: "is for 320x240" in status.message)
    assert "raw pixels" in status.message and "calibration:=" in status.message
    camera.subscribe(FEATURE_INFO)
    assert_features(camera.exchange(scene, MATCHES)[MATCHES], tracks_of(scene))
    assert not any(FEATURE_INFO in outputs for outputs in camera.outputs.values())


def test_full_hd_with_every_output(camera, scene):
    camera.calibrate(PINHOLE.pinhole(1920, 1080, 1500, 1500, 960, 540)).d[0] = -0.1
    for _ in range(3):
        outputs = camera.exchange(scene.repeat(5, 0).repeat(6, 1)[:1080], MATCHES, FEATURE_INFO, TRACKS)
    assert read_matches(outputs[MATCHES]).u.max() > 1500
