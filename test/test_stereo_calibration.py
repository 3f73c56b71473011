from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surgical_perception import Calibration, UserError
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.sources import open_source
from surgical_perception.sources.images import write_image

RIG = StereoCalibration.pinhole(640, 480, 500, 0.005)
LENSES = {
    "plumb_bob": [-0.25, 0.1, 0.001, -0.002, 0],
    "rational_polynomial": [0.1, 0.05, 0.001, 0, 0, 0.35, 0.02, 0],
    "equidistant": [-0.05, 0.01, 0, 0],
}
XI = {
    "M1": np.float32([[1040, 0, 600], [0, 1040, 515], [0, 0, 1]]),
    "D1": np.float32([[-0.001, 0, 0, 0, 0.002]]),
    "M2": np.float32([[1040, 0, 695], [0, 1040, 516], [0, 0, 1]]),
    "D2": np.zeros((1, 5), np.float32),
    "R": np.eye(3, dtype=np.float32),
    "T": np.float32([[-4.2, 0, 0]]),
}
SIZE = {"image_width": 1300, "image_height": 1024}


def write(file, **changes):
    storage = cv2.FileStorage(str(file), cv2.FILE_STORAGE_WRITE)
    for name, value in {**XI, **changes}.items():
        if value is not None:
            storage.write(name, value)
    storage.release()
    return file


def small(limit, count):
    return st.tuples(*[st.floats(-limit, limit)] * count).map(np.array)


@given(st.sampled_from(list(LENSES)), small(0.05, 3), small(0.0005, 3), small(0.02, 2), st.floats(0.05, 0.3))
def test_a_point_seen_raw_by_both_eyes_gets_its_depth(model, turn, shift, xy, z):
    eyes = [
        replace(Calibration.pinhole(640, 480, f, f + 5, cx, 235), D=LENSES[model], distortion_model=model)
        for f, cx in ((500, 295), (510, 345))
    ]
    R, T = cv2.Rodrigues(turn)[0], np.array([-0.005, 0, 0]) + shift
    rig = StereoCalibration.from_extrinsics(*eyes, R, T)
    point = np.append(xy, z)
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints

    def rectified(eye, pixel):
        u, v, w = eye.P[:, :3] @ eye.R @ np.append(eye.rays(np.ravel(pixel)), 1)
        return u / w, v / w

    (u_left, v_left), (u_right, v_right) = (
        rectified(eye, project(seen[None, None], np.zeros(3), np.zeros(3), eye.K, eye.D)[0])
        for eye, seen in ((rig.left, point), (rig.right, R @ point + T))
    )
    # OpenCV takes a turn of up to 1e-5 rad, which is 0.005 px, for none.
    lost = 0 < np.linalg.norm(turn) < 2e-5
    assert v_left == pytest.approx(v_right, abs=0.01 if lost else 1e-3)
    depth = rig.focal_px * rig.baseline_m / (u_left - u_right - rig.disparity_at_infinity_px)
    assert depth == pytest.approx((rig.left.R @ point)[2], rel=1e-3 if lost else 1e-4)
    assert rig.focal_px == 507.5
    assert [rectified(eye, (319.5, 239.5))[0] for eye in (rig.left, rig.right)] == pytest.approx([319.5] * 2)
    np.testing.assert_allclose(
        rig.right_to_left() @ np.append(R @ point + T, 1), [*point, 1], atol=1e-5 if lost else 1e-7
    )


@pytest.mark.parametrize(
    ("index", "value", "words"),
    [
        ((0, 3), 0, "no baseline"),
        ((0, 3), 2.5, "reversed"),
        ((0, 3), -2500, "millimetres"),
        ((0, 3), -0.005, "-fx times"),
        ((1, 3), -2.5, "not side by side"),
        ((0, 0), 510, "not a rectified pair: fx"),
        ((1, 2), 241, "not a rectified pair: cy"),
    ],
)
def test_a_wrong_projection_is_refused(index, value, words):
    P = RIG.right.P.copy()
    P[index] = value
    with pytest.raises(UserError, match=words):
        StereoCalibration(RIG.left, replace(RIG.right, P=P))


def test_swapped_or_unequal_eyes_are_refused():
    with pytest.raises(UserError, match="swap the left and right"):
        StereoCalibration(RIG.right, RIG.left)
    with pytest.raises(UserError, match="640x480 and the right for 320x240"):
        StereoCalibration(RIG.left, RIG.right.binned(2, 2))


@pytest.mark.parametrize("name", ["endoscope_calibration.yaml", "rig.xml"])
def test_a_file_like_scareds_or_its_folder_loads(tmp_path, name):
    rig = StereoCalibration.load(write(tmp_path / name))
    assert (rig.width, rig.height, rig.focal_px) == (1280, 1024, 1040)
    assert (rig.baseline_m, rig.disparity_at_infinity_px) == pytest.approx((0.0042, -95), rel=1e-4)
    assert {StereoCalibration.load(tmp_path)} == {rig} != {rig.rectified()}


@pytest.mark.parametrize(
    "unit", [{}, {"units": "mm"}, {"T": XI["T"] / 1000}, {"T": XI["T"] / 10, "units": "cm"}]
)
def test_other_opencv_files_state_their_size_and_unit(tmp_path, unit):
    rig = StereoCalibration.load(write(tmp_path / "rig.yml", **SIZE, **unit))
    assert (rig.width, rig.baseline_m) == pytest.approx((1300, 0.0042))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"M1": np.float32([[500, 0, 320], [0, 500, 240], [0, 0, 1]])}, "add image_width and image_height"),
        ({**SIZE, "T": XI["T"] / 10}, "0.42 in an unknown unit: add 'units: mm'"),
        ({"D1": np.float32([0.1, 0, 0, 0])}, "add 'distortion_model"),
        ({"T": -XI["T"]}, "reversed"),
        ({"T": np.float32([0, -4.2, 0])}, "not side by side"),
        ({**SIZE, "T": np.zeros(3)}, "no baseline"),
        ({"R": 2 * XI["R"]}, "must be a rotation"),
        ({"M2": None}, "it lacks K2"),
        ({"M2": np.ones(4)}, "K2 must be 9 numbers"),
    ],
)
def test_an_ambiguous_or_wrong_opencv_file_is_refused(tmp_path, changes, words):
    with pytest.raises(UserError, match=words):
        StereoCalibration.load(write(tmp_path / "rig.yaml", **changes))


def test_what_is_no_calibration_is_named(tmp_path):
    with pytest.raises(UserError, match="holds no calibration"):
        StereoCalibration.load(tmp_path)
    with pytest.raises(UserError, match="No such file"):
        StereoCalibration.load(tmp_path / "absent")
    for content, words in {
        b"": "it is empty",
        b"\xff\x00": "no camera matrix",
        b"%YAML:1.0\n---\nM1: [1, 2": "OpenCV cannot read it",
    }.items():
        (tmp_path / "rig.yaml").write_bytes(content)
        with pytest.raises(UserError, match=f"rig.yaml.*{words}"):
            StereoCalibration.load(tmp_path / "rig.yaml")


def test_a_source_has_its_rig_or_says_that_it_has_one_eye(tmp_path):
    for eye in ("left", "right"):
        (tmp_path / eye).mkdir()
        write_image(tmp_path / eye / "0.png", np.zeros((1024, 1280, 3), np.uint8))
    assert open_source(tmp_path, stereo=True).rig is None
    write(tmp_path / "rig.yaml")
    assert open_source(tmp_path, stereo=True).rig.baseline_m == pytest.approx(0.0042)
    with pytest.raises(UserError, match=r"no right eye.*mode:=mono"):
        open_source(tmp_path / "left", stereo=True)


@pytest.mark.parametrize(("folder", "baseline_mm"), [("scared", 4.143), ("stereo/open_cas", 4.376)])
def test_real_calibrations_load(data, folder, baseline_mm):
    assert 1000 * StereoCalibration.load(data / folder).baseline_m == pytest.approx(baseline_mm, abs=1e-3)
