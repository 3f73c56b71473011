"""Each form of calibration file, written here from one rig in which every number matters."""

import json
import shutil
import tarfile
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from surgical_perception import Calibration, StereoCalibration, UserError
from surgical_perception.camera.calibration_files import holds_calibration, read_calibration, unstated
from surgical_perception.camera.calibration_files.ros_yaml import as_text
from surgical_perception.cli.main import app

SIZE = (720, 576)
K1, K2 = np.array([[[760, 0, 331], [0, 830, 297], [0, 0, 1]], [[768, 0, 384], [0, 838, 280], [0, 0, 1.0]]])
D1, D2 = np.array([[-0.32, 0.25, 1e-05, -0.001, 0], [-0.3, 0.18, -0.001, 0.002, 0]])
OMEGA, T_MM = np.array([0.006, 0.045, -0.008]), np.array([-5.2, 0.1, 0.2])
R = cv2.Rodrigues(OMEGA)[0]
OPENCV = {"K1": K1, "D1": D1, "K2": K2, "D2": D2, "R": R, "T": T_MM}
STATED = {"image_width": 720, "image_height": 576}


def rig_with(model="plumb_bob", count=5):
    left, right = (
        Calibration(*SIZE, K, D[:count], np.eye(3), K @ np.eye(3, 4), model) for K, D in ((K1, D1), (K2, D2))
    )
    return StereoCalibration.from_extrinsics(left, right, R, T_MM / 1000)


RIG = rig_with()
EYES = {"left": RIG.left, "right": RIG.right}


def assert_same(rig, expected=RIG):
    for eye, true in ((rig.left, expected.left), (rig.right, expected.right)):
        assert (eye.width, eye.height) == (true.width, true.height)
        for name in "KRP":
            np.testing.assert_allclose(getattr(eye, name), getattr(true, name), atol=1e-6)
        pixels = np.array([[30.0, 40], [700, 500]])
        np.testing.assert_allclose(eye.rays(pixels), true.rays(pixels), atol=1e-8)


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value


def row(values):
    return " ".join(map(str, np.ravel(values).tolist()))


def storage(suffix, fields):
    writer = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for name, value in fields.items():
        writer.write(name, value)
    return writer.releaseAndGetString()


def ost(name, eye):
    titles = {"camera matrix": eye.K, "distortion": [eye.D], "rectification": eye.R, "projection": eye.P}
    matrices = "".join(f"{title}\n" + "\n".join(map(row, rows)) + "\n\n" for title, rows in titles.items())
    return f"# oST\n\n[image]\n\nwidth\n720\n\nheight\n576\n\n[stereo/{name}]\n\n{matrices}"


def echo(eye, case=str.lower, **more):
    matrices = {case(name): getattr(eye, name).ravel().tolist() for name in "DKRP"}
    fields = {"height": eye.height, "width": eye.width, "distortion_model": "plumb_bob", **matrices, **more}
    body = yaml.safe_dump(fields, default_flow_style=None if case is str.upper else False, sort_keys=False)
    whole = "".join(f"header: \n  seq: {n}\n  stamp: \n    secs: {n}\n{body}---\n" for n in range(3))
    return whole + body[:-30]  # Ctrl-C cuts the last one short.


def kalibr(model="radtan", **changes):
    cameras = {
        name: {
            "camera_model": "pinhole",
            "distortion_model": model,
            "distortion_coeffs": D[:4],
            "intrinsics": K[[0, 1, 0, 1], [0, 1, 2, 2]],
            "resolution": SIZE_LIST,  # One list twice, for which PyYAML writes an alias.
        }
        for name, K, D in (("cam0", K1, D1), ("cam1", K2, D2))
    }
    cameras["cam1"].update(T_cn_cnm1=np.vstack([np.column_stack([R, T_MM / 1000]), [0, 0, 0, 1]]), **changes)
    return yaml.dump(plain(cameras))


def endovis(size="Width: 720\nHeight: 576 // px\n"):
    cameras = "".join(
        f"Camera-{n}-F: {row(K.diagonal()[:2])}\t// fx, fy\nCamera-{n}-C: {row(K[:2, 2])}\n"
        f"Camera-{n}-K: {row(D)} // 5 numbers\n"
        for n, (K, D) in enumerate(((K1, D1), (K2, D2)))
    )
    pose = f"Extrinsic-Omega: {row(OMEGA)}\nExtrinsic-T: {row(T_MM)}\n"
    return f"{size}{cameras}Camera-1-Alpha: 0.0\n{pose}{{'stray': 1"


def stereomis():
    lines = []
    for name, K, D, turn, shift in (("Left", K1, D1, np.eye(3), [0, 0, 0]), ("Right", K2, D2, R, T_MM)):
        lines += [f"[Stereo{name}]", "res_x=720", "res_y = 576", f"fc_x={K[0, 0]}", f"fc_y={K[1, 1]}"]
        lines += [f"cc_x={K[0, 2]}", f"cc_y={K[1, 2]}"]
        for key, values in (("kc", [*D, 0, 0, 0]), ("R", turn.ravel()), ("T", shift)):
            lines += [f"{key}_{index}={value}" for index, value in enumerate(values)]
    return "\n".join(lines)


def renamed(*names):
    return {**dict(zip(names, OPENCV.values(), strict=True)), **STATED}


SIZE_LIST = list(SIZE)
DAMAGE = ["", "0", "-", "e300", "\n", ": ", "[", "{}", "null", "\0"]
IN_MM = {"P1": RIG.left.P, "P2": RIG.right.P * [1, 1, 1, 1000]}
RECTIFYING = {"R1": RIG.left.R, "R2": RIG.right.R, **IN_MM}
FORMS = {
    "ros": {f"{name}.yaml": as_text(eye, name) for name, eye in EYES.items()},
    "ros_named": {f"{name.title()}_camera.yml": as_text(eye, name) for name, eye in EYES.items()},
    "ros_letters": {f"scope_{name[0]}.yaml": as_text(eye, name) for name, eye in EYES.items()},
    "ost": {"ost.txt": ost("left", RIG.left) + ost("right", RIG.right)},
    "ini_pair": {f"{name}.ini": ost(name, eye) for name, eye in EYES.items()},
    "echo": {f"{name}.yaml": echo(eye) for name, eye in EYES.items()},
    "echo_ros1": {f"{name}_info.txt": echo(eye, str.upper) for name, eye in EYES.items()},
    "kalibr": {"camchain-board.yaml": kalibr()},
    "endovis": {"camera_calibration.txt": endovis()},
    "stereomis": {"StereoCalibration.ini": stereomis()},
    "opencv_4": {"a.yml": "%YAML:1.0\n" + storage(".yml", {**OPENCV, **STATED}).split("\n", 1)[1]},
    "xml": {
        "a.xml": storage(
            ".xml", renamed("cameraMatrix1", "distCoeffs1", "cameraMatrix2", "distCoeffs2", *"RT")
        )
    },
    "json": {"a.json": storage(".json", {**OPENCV, "R": OMEGA, "image_size": np.array([576.0, 720])})},
    "lists": {"a.json": json.dumps(plain(renamed("mtx_l", "dist_l", "mtx_r", "dist_r", "rot", "trans")))},
    "from_zero": {"a.yaml": yaml.dump(plain(renamed("K0", "D0", "K1", "D1", *"RT")))},
    "nested": {
        "a.yaml": yaml.dump(
            plain(
                {
                    "left_camera": {"camera_matrix": K1, "dist_coeffs": D1},
                    "right_camera": {"camera_matrix": K2, "dist_coeffs": D2},
                    "left_to_right": {"rotation": R, "translation": T_MM / 1000},
                    "board": {"size": [11, 8]},
                    "image_size": SIZE,
                }
            )
        )
    },
    "dvrk": {
        "stereo_calibration.yaml": storage(".yaml", {**STATED, "baseline_mm": 5.2, **OPENCV, **RECTIFYING})
    },
    "rectifying": {
        "a.yaml": storage(".yaml", {**STATED, "M1": K1, "D1": D1, "M2": K2, "D2": D2, **RECTIFYING})
    },
    "two_files": {
        "intrinsics.yml": storage(
            ".yml", {"M1": K1, "D1": np.r_[D1, [0] * 9], "M2": K2, "D2": np.r_[D2, [0] * 9]}
        ),
        "extrinsics.yml": storage(".yml", {"R": R, "T": T_MM, **RECTIFYING}),
    },
}


def write(folder, files, **how):
    for name, text in files.items():
        (folder / name).write_text(text, **how)
    return folder


def write_json(folder, fields):
    return write(folder, {"rig.json": json.dumps(plain(fields))})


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


def test_the_count_of_coefficients_tells_the_polynomial_models_apart(tmp_path):
    camera = replace(RIG.left, D=[*D1, 0.1, 0.02, 0], distortion_model="rational_polynomial")
    write(tmp_path, {"left.yaml": as_text(camera, "left").replace("rational_polynomial", "plumb_bob")})
    assert Calibration.load(tmp_path) == camera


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


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rank: 4\nrank: 8", "rank is given twice"),
        ("batch-size: 4\nbatch_size: 8", "batch_size is given twice"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases"),
    ],
    ids=["twice", "spelled twice", "aliases"],
)
def test_a_training_config_is_read_as_strictly(tmp_path, text, words):
    config = write(tmp_path, {"config.yaml": text}) / "config.yaml"
    with pytest.raises(UserError, match=words):
        CliRunner().invoke(app, ["train", "depth", "--config", str(config)], catch_exceptions=False)
