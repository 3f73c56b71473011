"""Each frame gets its two eyes, and the calibration of those very pixels."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from data_trees import write_calibration
from hypothesis import given
from hypothesis import strategies as st

from surgical_perception import Calibration, StereoCalibration, UserError
from surgical_perception.camera.lens import to_rectified_points
from surgical_perception.camera.options import CameraOptions
from surgical_perception.messages.topic_names import IMAGE, find_camera, info_topics
from surgical_perception.sources import Camera, Frame, open_source
from surgical_perception.sources.camera_setup import CameraSetup
from surgical_perception.sources.file_pairs import paired_files
from surgical_perception.sources.images import write_image
from surgical_perception.sources.rendered import RenderedSource

OWN = StereoCalibration.from_extrinsics(
    replace(Calibration.pinhole(160, 128, 130, 130, 74, 66), D=[-0.1, 0, 0, 0, 0]),
    replace(Calibration.pinhole(160, 128, 131, 131, 86, 63), D=[-0.1, 0, 0, 0, 0]),
    cv2.Rodrigues(np.array([0.01, -0.02, 0.01]))[0],
    [-0.004, 0.0001, 0.0002],
)
RIG = StereoCalibration(*(replace(eye, own_rectification=False) for eye in (OWN.left, OWN.right)))
JOIN = {
    "side_by_side": np.hstack,
    "stacked": np.vstack,
    "alternate_rows": lambda eyes: np.stack(eyes, axis=1).reshape(-1, *eyes[0].shape[1:]),
}


@pytest.fixture(scope="module")
def eyes():
    frame = next(iter(RenderedSource(rig=RIG, stereo=True)))
    return [frame.image, frame.right]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration")
    write_calibration(folder / "left.yaml", RIG.left)
    write_calibration(folder / "right.yaml", RIG.right)
    return folder


def set_up(image, right=None, camera=None, is_rectified=False, **options):
    frame = Frame(image, 0, "", right, camera=camera or Camera(), is_rectified=is_rectified)
    return CameraSetup(CameraOptions(**options))(frame)


@pytest.mark.parametrize("packing", JOIN)
def test_packed_eyes_are_known_by_the_calibration_s_size(eyes, folder, packing):
    frame = set_up(JOIN[packing](eyes), calibration=folder)
    np.testing.assert_array_equal([frame.image, frame.right], eyes)
    assert frame.rig == RIG
    swapped = set_up(JOIN[packing](eyes[::-1]), calibration=folder, swap_eyes=True)
    np.testing.assert_array_equal(swapped.image, eyes[0])


@pytest.mark.parametrize("packing", JOIN)
def test_squeezed_eyes_are_stretched_back_once_named(eyes, folder, packing):
    smooth = [cv2.GaussianBlur(eye, (0, 0), 2) for eye in eyes]
    if packing == "alternate_rows":
        squeezed = JOIN[packing]([smooth[0][::2], smooth[1][1::2]])
    else:
        squeezed = cv2.resize(JOIN[packing](smooth), (160, 128), interpolation=cv2.INTER_AREA)
    assert set_up(squeezed, calibration=folder).right is None
    frame = set_up(squeezed, calibration=folder, packing=packing)
    assert (
        frame.rig == RIG and np.abs(np.subtract([frame.image, frame.right], smooth, dtype=int)).mean() < 0.7
    )


@given(st.tuples(*[st.integers(0, 20)] * 4))
def test_a_crop_leaves_each_point_its_row_and_its_depth(folder, offsets):
    blank = np.zeros((100, 130, 3), np.uint8)
    rig = set_up(blank, blank, calibration=folder, crop=",".join(map(str, offsets))).rig
    raw = np.array([[[60.0, 50]], [[55, 48]]])

    def parallax_and_rows(rig, points):
        left, right = (
            to_rectified_points(eye, xy)[0] for eye, xy in zip((rig.left, rig.right), points, strict=True)
        )
        return left - right - (rig.disparity_at_infinity_px, 0)

    cropped = raw - np.reshape(offsets, (2, 1, 2))
    np.testing.assert_allclose(parallax_and_rows(rig, cropped), parallax_and_rows(RIG, raw), atol=1e-3)


def test_smaller_images_are_not_guessed_to_be_a_crop(folder):
    blank = np.zeros((100, 130, 3), np.uint8)
    camera = set_up(blank, blank, calibration=folder).camera
    assert not camera.eyes and "is for 160x128, but the images are 130x100" in camera.problem
    assert "--crop X,Y" in camera.problem
    assert set_up(blank, blank, calibration=folder, crop="centre").rig.left.K[0, 2] == 74 - 15
    assert "outside" in set_up(blank, blank, calibration=folder, crop="31,0").camera.problem
    with pytest.raises(UserError, match="crop must be"):
        CameraOptions(crop="31")


def test_rectified_images_are_never_rectified_by_a_guess(eyes, folder):
    assert set_up(*eyes, is_rectified=True, calibration=folder).rig == RIG.rectified()
    assert set_up(*eyes, calibration=folder, rectification="skip").rig == RIG.rectified()
    assert set_up(*eyes, is_rectified=True, calibration=folder, rectification="apply").rig == RIG
    unknown = set_up(*eyes, camera=Camera.of_rig(OWN), is_rectified=True)
    assert unknown.rig is None and "does not say how" in unknown.camera.problem


def test_one_eye_may_be_the_right_one(eyes, folder):
    assert set_up(eyes[1], calibration=folder / "right.yaml").calibration == RIG.right


@pytest.mark.parametrize(
    ("left", "right", "pairs"),
    [
        ("0 2 3", "0 1 2", "0:0 2:2"),
        ("left_7 left_10", "right_7 right_9 right_10", "left_7:right_7 left_10:right_10"),
        ("023300 023301", "023300 023300_r 023301", "023300:023300 023301:023301"),
        ("cam0_01 cam0_02", "cam1_2 cam1_3", "cam0_02:cam1_2"),
        (
            "1700000000.040 1700000000.080 1700000000.120",
            "1700000000.006 1700000000.047 1700000000.125",
            "1700000000.040:1700000000.047 1700000000.120:1700000000.125",
        ),
    ],
)
def test_files_are_paired_by_number(tmp_path, left, right, pairs):
    found = paired_files(*([tmp_path / f"{stem}.png" for stem in eye.split()] for eye in (left, right)))
    assert " ".join(f"{a.stem}:{b.stem}" for a, b in zip(*found, strict=True)) == pairs


@pytest.mark.parametrize(
    "names",
    [("Left/1.png", "Right/1.png"), ("left_frames/1.png", "right_frames/1.png"), ("left1.png", "right1.png")],
)
def test_eyes_are_found_under_their_usual_names(tmp_path, eyes, names):
    for name, eye in zip(names, eyes, strict=True):
        write_image(tmp_path / name, eye)
    (frame,) = open_source(tmp_path, stereo=True)
    np.testing.assert_array_equal([frame.image, frame.right], eyes)


def test_videos_of_unequal_length_are_not_paired(tmp_path, eyes):
    for name, count in (("left.mp4", 3), ("right.mp4", 4)):
        video = cv2.VideoWriter(str(tmp_path / name), cv2.VideoWriter.fourcc(*"mp4v"), 25, (160, 128))
        for _ in range(count):
            video.write(eyes[0])
        video.release()
    with pytest.raises(UserError, match="3 frames at 25 Hz and 4 at 25 Hz"):
        open_source(tmp_path)


def test_a_bag_s_camera_is_found_among_its_transports(tmp_path):
    raw = [f"/stereo_source/{eye}/camera/image_raw" for eye in ("left", "right")]
    copies = {
        f"{topic}/{x}": "sensor_msgs/msg/CompressedImage" for topic in raw for x in ("zstd", "compressed")
    }
    assert find_camera(tmp_path, dict.fromkeys(raw, IMAGE) | copies, "") == tuple(raw)
    assert info_topics(f"{raw[0]}/compressed") == [
        "/stereo_source/left/camera/camera_info",
        "/stereo_source/left/camera_info",
    ]
