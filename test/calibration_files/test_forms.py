"""Each form of calibration file gives the same rig."""

import tarfile
from dataclasses import replace

import numpy as np
import pytest
import yaml
from written_forms import (
    D1,
    FORMS,
    IN_MM,
    OPENCV,
    RIG,
    SIZE,
    T_MM,
    R,
    assert_same,
    echo,
    kalibr,
    plain,
    rig_with,
    write,
    write_json,
)

from surgical_perception import Calibration, StereoCalibration
from surgical_perception.camera.calibration_files import holds_calibration, read_calibration
from surgical_perception.camera.calibration_files.ros_yaml import as_text


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}, {"encoding": "utf-16"}])
@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_rig_by_its_folder_or_any_of_its_files(tmp_path, form, saved):
    write(tmp_path, {**FORMS[form], "README.txt": "camera_matrix: see: the files"}, **saved)
    assert holds_calibration(tmp_path)
    for path in (tmp_path, *(tmp_path / name for name in FORMS[form])):
        assert_same(StereoCalibration.load(path, SIZE))
    file = read_calibration(tmp_path)
    assert (file.is_stereo, file.size) == (True, None if form == "two_files" else SIZE)
    assert file.left(SIZE) == file.rig(SIZE).left
    assert file.left(SIZE).own_rectification != form.startswith(("ros", "ost", "ini", "echo", "rectifying"))


@pytest.mark.parametrize(
    "name",
    [
        *("ros_ost_txt", "ros_yaml_other_names", "topic_echo", "kalibr", "endovis_txt", "stereomis_ini"),
        *("opencv_k1_k2_json", "opencv_two_files", "opencv_file_in_mono", "tiny_ty_tz"),
    ],
)
def test_the_sample_files_give_their_rig(data, name):
    rig = StereoCalibration.load(data.parent / "inputs" / name, (320, 256) if "two" in name else None)
    assert_same(rig, StereoCalibration.pinhole(320, 256, 280, 0.0045))


def test_our_own_rectification_is_marked_and_its_rotation_is_given():
    changed = RIG.left.cropped(8, 8, 640, 480).binned(2, 2).rectified()
    assert changed.own_rectification and changed == replace(changed, own_rectification=False)
    # In the rectified frame, the right camera lies on the x axis.
    assert RIG.raw_to_rectified @ (-R.T @ T_MM) == pytest.approx([np.linalg.norm(T_MM), 0, 0], abs=1e-9)


def test_camera_calibrations_archive_is_read(tmp_path):
    write(tmp_path, {**FORMS["ros"], "left-0000.png": "image"})
    (tmp_path / "out").mkdir()
    with tarfile.open(tmp_path / "out/calibrationdata.tar.gz", "w:gz") as archive:
        for name in ("left-0000.png", "left.yaml", "right.yaml"):
            archive.add(tmp_path / name, name)
    assert StereoCalibration.load(tmp_path / "out") == RIG


def test_a_numpy_archive_is_read_but_not_its_pickles(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    np.savez(tmp_path / "a.npz", **OPENCV, shape=(576, 720, 3), map=np.zeros(SIZE), rvecs=np.array([Touch()]))
    assert_same(StereoCalibration.load(tmp_path))
    assert not (tmp_path / "touched").exists()


def test_an_echo_is_cropped_and_binned_as_its_messages_say(tmp_path):
    roi = {"x_offset": 40, "y_offset": 48, "width": 640, "height": 480}
    write(tmp_path, {"info.txt": echo(RIG.left, roi=roi, binning_x=2, binning_y=2)})
    assert Calibration.load(tmp_path) == RIG.left.cropped(40, 48, 640, 480).binned(2, 2)


def test_kalibrs_fisheye_is_read(tmp_path):
    write(tmp_path, {"camchain.yaml": kalibr("equidistant")})
    assert_same(StereoCalibration.load(tmp_path), rig_with("equidistant", 4))


def test_kalibr_may_have_been_given_the_right_topic_first(tmp_path):
    left, right = yaml.safe_load(kalibr()).values()
    pose = np.linalg.inv(right.pop("T_cn_cnm1"))
    chain = {
        "cam0": {**right, "rostopic": "/right"},
        "cam1": {**left, "rostopic": "/left", "T_cn_cnm1": pose},
    }
    assert_same(StereoCalibration.load(write(tmp_path, {"camchain.yaml": yaml.dump(plain(chain))})))


def test_projections_alone_are_a_rectified_rig(tmp_path):
    assert_same(StereoCalibration.load(write_json(tmp_path, IN_MM), SIZE), RIG.rectified())


def test_the_count_of_coefficients_tells_the_polynomial_models_apart(tmp_path):
    camera = replace(RIG.left, D=[*D1, 0.1, 0.02, 0], distortion_model="rational_polynomial")
    write(tmp_path, {"left.yaml": as_text(camera, "left").replace("rational_polynomial", "plumb_bob")})
    assert Calibration.load(tmp_path) == camera
