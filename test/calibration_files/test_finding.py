"""Which files make up a calibration."""

import json

import pytest
from written_forms import (
    FORMS,
    OPENCV,
    RIG,
    ost,
    plain,
    write,
)

from surgical_perception import Calibration, StereoCalibration, UserError
from surgical_perception.camera.calibration_files import holds_calibration, read_calibration
from surgical_perception.camera.calibration_files.ros_yaml import as_text


def test_one_ros_file_is_that_camera_whatever_lies_beside_it(tmp_path):
    write(tmp_path, FORMS["ros"])
    assert Calibration.load(tmp_path / "right.yaml") == RIG.right
    for faulty in ("{[", as_text(RIG.left, "right")):
        write(tmp_path, {"right.yaml": faulty})
        assert Calibration.load(tmp_path) == RIG.left
        with pytest.raises(UserError, match=r"right\.yaml|no baseline"):
            StereoCalibration.load(tmp_path)


def test_a_mono_calibration_is_one_camera(tmp_path):
    file = read_calibration(
        write(tmp_path, {"ost.yaml": as_text(RIG.left, "a"), "ost.txt": ost("a", RIG.left)})
    )
    assert (file.is_stereo, file.left()) == (False, RIG.left)
    with pytest.raises(UserError, match="describes one camera"):
        file.rig()


def test_files_named_by_serial_numbers_are_paired_by_the_baseline(tmp_path):
    write(tmp_path, {"1071.yaml": as_text(RIG.right, "a"), "1093.yaml": as_text(RIG.left, "b")})
    assert StereoCalibration.load(tmp_path) == RIG


def test_two_calibrations_in_a_folder_are_not_chosen_between(tmp_path):
    with pytest.raises(UserError, match=r"several calibrations \(camchain-board.yaml, ost.txt\)"):
        read_calibration(write(tmp_path, {**FORMS["ost"], **FORMS["kalibr"]}))


def test_what_else_lies_in_a_recording_is_no_calibration(tmp_path):
    per_frame = json.dumps(plain({"camera-calibration": OPENCV}))
    others = {
        "README.txt": "Calibration: ask Ann: camera matrix unknown",
        "calibration_notes.txt": "to do: [redo",
        "metadata.yaml": "rosbag2_bagfile_information: {version: 5}",
        "labels.json": '{"size": [3, 4], "tool": {"r": [1, 2, 3], "t": [1, 2, 3]}}',
        "annotations.xml": "<annotations><image/></annotations>",
        "calibration_run.json": json.dumps({"stamps": [0.04] * 200_000}),
        "._left.yaml": "\0",
        **{f"frame_data{n:06}.json": per_frame for n in range(2)},
    }
    assert not holds_calibration(write(tmp_path, others))
    assert holds_calibration(write(tmp_path, {"scope_left.yaml": "{["}))
