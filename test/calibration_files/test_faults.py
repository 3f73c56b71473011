"""Files that are damaged, reversed or incomplete, and the advice that they get."""

import json
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from written_forms import (
    D1,
    D2,
    FORMS,
    K1,
    K2,
    OPENCV,
    RIG,
    SIZE,
    STATED,
    T_MM,
    R,
    assert_same,
    echo,
    endovis,
    kalibr,
    plain,
    stereomis,
    write,
    write_json,
)

from surgical_perception import Calibration, StereoCalibration, UserError
from surgical_perception.camera.calibration_files import unstated
from surgical_perception.camera.calibration_files.ros_yaml import as_text

DAMAGE = ["", "0", "-", "e300", "\n", ": ", "[", "{}", "null", "\0"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.yaml": kalibr(camera_model="omni")}, "cam1 has the model omni-radtan.*pinhole-radtan"),
        ({"a.yaml": kalibr("fov")}, "pinhole-fov"),
        ({"a.txt": endovis().replace("Extrinsic-T", "T")}, "lacks Extrinsic-T"),
        ({"a.txt": endovis("")}, "add image_width and image_height"),
        ({"a.txt": endovis() + "\n" + endovis()}, "Width is given twice"),
        ({"a.ini": stereomis().replace("760.0", "760,0")}, r"fc_x of \[StereoLeft\]"),
        (
            {"a.txt": echo(RIG.left).rpartition("---")[0] + "---\n" + echo(RIG.left.rectified())},
            "2 different",
        ),
        ({"a.json": json.dumps(plain({**OPENCV, "M1": K2}))}, "K1 and M1 give different values"),
        ({"a.json": json.dumps(plain({**OPENCV, "K1": K1.T}))}, "transposed"),
        ({"extrinsics.yml": FORMS["two_files"]["extrinsics.yml"]}, "lacks K1, D1, K2, D2"),
        ({"intrinsics.yml": FORMS["two_files"]["intrinsics.yml"]}, "lacks R and T"),
        ({"stereo.mat": "MATLAB 5.0"}, "MATLAB.*stereoParametersToOpenCV.*jsonencode"),
        ({"calibration.npz": "cut"}, "damaged archive"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_a_faulty_file_is_refused_in_one_line(tmp_path, files, words):
    with pytest.raises(UserError, match=words) as error:
        StereoCalibration.load(write(tmp_path, files))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(("unit_mm", "units"), [(10, "cm"), (3, "3 mm"), (2, "2 millimeters")])
def test_all_that_is_missing_is_named_at_once_and_adding_it_works(tmp_path, unit_mm, units):
    fields = {**OPENCV, "T": T_MM / unit_mm, "D1": D1[:4]}
    with pytest.raises(UserError, match=r"add image_width.*add 'units: mm'.*add 'distortion_model"):
        StereoCalibration.load(write_json(tmp_path, fields))
    write_json(tmp_path, {**fields, **STATED, "units": units, "distortion_model": "plumb_bob"})
    assert_same(StereoCalibration.load(tmp_path))


def test_the_frames_size_counts_only_if_the_file_states_none_and_it_fits(tmp_path):
    assert_same(StereoCalibration.load(write_json(tmp_path, {**OPENCV, **STATED}), (1440, 576)))
    with pytest.raises(UserError, match="far from the centre of 1440x576"):
        StereoCalibration.load(write_json(tmp_path, OPENCV), (1440, 576))


@given(
    st.sampled_from([(640, 480), (1280, 1024), (1920, 1080)]), st.floats(-0.12, 0.12), st.floats(-0.12, 0.12)
)
def test_of_a_size_its_halves_and_its_doubles_only_itself_fits(size, right, down):
    width, height = size
    eyes = [
        Calibration.pinhole(*size, 900, 900, (0.5 + right) * width + cx, (0.5 + down) * height)
        for cx in (-100, 100)
    ]
    sizes = [(int(width * x), int(height * y)) for x in (0.5, 1, 2) for y in (0.5, 1, 2)]
    assert [each for each in sizes if unstated.fits(each, [eye.K for eye in eyes])] == [size]


@given(st.sampled_from(list(FORMS)), st.floats(0, 1), st.integers(0, 30), st.sampled_from(DAMAGE))
def test_a_damaged_file_gives_a_rig_or_one_line(tmp_path_factory, form, place, length, damage):
    name, text = next(iter(FORMS[form].items()))
    start = int(place * len(text))
    files = {**FORMS[form], name: text[:start] + damage + text[start + length :]}
    file = write(tmp_path_factory.mktemp("damaged"), files) / name
    try:
        assert StereoCalibration.load(file, SIZE).baseline_m > 0
    except UserError as error:
        assert "\n" not in str(error)


def test_the_advice_for_a_reversed_pose_works(tmp_path):
    exchanged = {"K1": K2, "D1": D2, "K2": K1, "D2": D1, "R": R.T, "T": -R.T @ T_MM, **STATED}
    with pytest.raises(UserError, match="replace R by R' and T by -R' T"):
        StereoCalibration.load(write_json(tmp_path, exchanged))
    mended = {**OPENCV, **STATED, "R": exchanged["R"].T, "T": -exchanged["R"].T @ exchanged["T"]}
    assert_same(StereoCalibration.load(write_json(tmp_path, mended)))


def test_the_advice_for_exchanged_eyes_works(tmp_path):
    # What a calibrator saves when it is given the right images as the left ones.
    exchanged = {"left": RIG.right.P * [1, 1, 1, 0], "right": RIG.left.P - RIG.right.P * [0, 0, 0, 1]}
    eyes = {"left": RIG.right, "right": RIG.left}
    texts = {name: as_text(replace(eyes[name], P=P), name) for name, P in exchanged.items()}
    with pytest.raises(UserError, match="swap the left and right calibrations"):
        StereoCalibration.load(write(tmp_path, {f"{name}.yaml": text for name, text in texts.items()}))
    write(tmp_path, {"left.yaml": texts["right"], "right.yaml": texts["left"]})
    assert (StereoCalibration.load(tmp_path), Calibration.load(tmp_path)) == (RIG, RIG.left)


def test_the_sample_of_exchanged_eyes_loads_once_swapped(data, tmp_path):
    for old, new in (("left", "right"), ("right", "left")):
        shutil.copy(data.parent / f"inputs/reversed_baseline/{old}.yaml", tmp_path / f"{new}.yaml")
    assert_same(StereoCalibration.load(tmp_path), StereoCalibration.pinhole(320, 256, 280, 0.0045))
