import dataclasses

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surgical_perception import Calibration, UserError

YAML = """\
image_width: 640
image_height: 480
camera_name: left
camera_matrix: {rows: 3, cols: 3, data: [500, 0, 320, 0, 510, 240, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.2, 0.1, 1e-3, 0, 0]}
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [480, 0, 310, -2, 0, 480, 235, 0, 0, 0, 1, 0]}
"""
NESTED_ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.fixture
def file(tmp_path):
    (tmp_path / "left.yaml").write_text(YAML)
    return tmp_path / "left.yaml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_or_its_folder_loads(file, encoding):
    file.write_text(YAML, encoding, newline="\r\n")
    calibration = Calibration.load(file)
    assert (calibration.width, calibration.height, calibration.K[1, 1]) == (640, 480, 510)
    assert calibration.D.tolist() == [-0.2, 0.1, 0.001, 0, 0]
    assert {Calibration.load(file.parent)} == {calibration}
    assert calibration != calibration.rectified()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("image_width: 640\n", "", "lacks image_width"),
        ("640", "0", "width must be a whole number above 0"),
        ("640", "60000", "at most 8192, not 60000"),
        ("camera_name: left", "#" * 2**20, "over 1 MB"),
        ("camera_name: left", NESTED_ALIASES, "aliases"),
        ("camera_name: left", "loop: &a [*a]", "nested too deeply"),
        ("camera_name: left", "x: !!python/object/apply:os.getcwd []", "constructor"),
        ("[500,", "[0,", "focal lengths above 0"),
        ("[500,", "[.nan,", "must be finite"),
        ("[500,", "[five,", "must be 9 numbers"),
        ("500, 0, 320, 0, 510, 240, 0, 0", "500, 0, 0, 0, 510, 0, 320, 240", "must have the rows"),
        ("[1, 0, 0, 0, 1", "[-1, 0, 0, 0, 1", "must be a rotation"),
        ("plumb_bob", "double_sphere", "must be one of plumb_bob"),
        ("plumb_bob", "equidistant", "must be 4 numbers, not 5"),
        ("camera_name: left", "image_width: 320", "image_width is given twice"),
        (YAML, "notes", "no camera matrix"),
        (YAML, "{[", "line 1"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_with_its_cause(file, old, new, words):
    file.write_text(YAML.replace(old, new))
    with pytest.raises(UserError, match=f"left.yaml.*{words}") as error:
        Calibration.load(file)
    assert "\n" not in str(error.value)


def test_it_cannot_be_changed(file):
    calibration = Calibration.load(file)
    with pytest.raises(dataclasses.FrozenInstanceError):
        calibration.width = 1
    with pytest.raises(ValueError, match="read-only"):
        calibration.K[0, 0] = 1


def test_the_rectified_camera_is_the_pinhole_of_p(file):
    camera = Calibration.load(file).rectified()
    assert camera.K.tolist() == [[480, 0, 310], [0, 480, 235], [0, 0, 1]]
    assert (camera.D.any(), camera.P[0, 3]) == (False, -2)


@given(st.integers(0, 30), st.integers(0, 30), st.sampled_from([1, 2, 4]), st.sampled_from([1, 2, 4]))
def test_a_spot_stays_where_a_cropped_and_binned_camera_projects_it(left, top, bin_x, bin_y):
    camera = Calibration.pinhole(160, 128, 100, 100, 80, 60)
    point = np.array([-0.013, 0.021, 0.1])
    u, v, _ = camera.K @ point / point[2]
    rows, columns = np.mgrid[:128, :160]
    spot = np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / 30)
    binned = spot[top : top + 96, left : left + 120].reshape(96 // bin_y, bin_y, -1, bin_x).sum((1, 3))
    moments = cv2.moments(binned)

    smaller = camera.cropped(left, top, 120, 96).binned(bin_x, bin_y)
    assert (smaller.height, smaller.width) == binned.shape
    for matrix in (smaller.K, smaller.P[:, :3]):
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        np.testing.assert_allclose((matrix @ point / point[2])[:2], centre, atol=0.01)


def test_a_region_outside_the_image_is_refused(file):
    with pytest.raises(UserError, match="outside the calibrated 640x480"):
        Calibration.load(file).cropped(600, 0, 100, 100)
