"""Each form of calibration file, written here from one rig in which every number matters."""

import json

import cv2
import numpy as np
import yaml

from surgical_perception import Calibration, StereoCalibration
from surgical_perception.camera.calibration_files.ros_yaml import as_text

SIZE = (720, 576)
SIZE_LIST = list(SIZE)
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
