"""Kalibr's camchain.yaml. cam0 is the left eye, and lengths are in metres."""

from typing import Any

from surgical_perception.camera.calibration_files.record import (
    Eye,
    Record,
    camera_matrix,
    image_size,
    numbers,
    require_keys,
)
from surgical_perception.errors import UserError

_MODELS = ("radtan", "equidistant", "equi", "none")


def recognises(fields: dict[str, Any]) -> bool:
    return isinstance(fields.get("cam0"), dict) and bool(
        {"camera_model", "cam_overlaps"} & set(fields["cam0"])
    )


def read(fields: dict[str, Any]) -> Record:
    if "cam2" in fields:
        raise UserError("it holds more than two cameras; keep the endoscope's two, as cam0 and cam1")
    left = _eye(fields, "cam0")
    if not isinstance(fields.get("cam1"), dict):
        return Record(left)
    require_keys(fields["cam1"], ["T_cn_cnm1"], "cam1")
    pose = numbers("T_cn_cnm1", fields["cam1"]["T_cn_cnm1"], 16).reshape(4, 4)
    right = _eye(fields, "cam1")
    # Kalibr numbers the cameras in the order of --topics, which may start with the right one.
    first, second = (str(fields[name].get("rostopic")).lower() for name in ("cam0", "cam1"))
    R, T = pose[:3, :3], pose[:3, 3]
    if "right" in first and "left" in second and T[0] > 0:
        return Record(right, left, (R.T, -R.T @ T))
    return Record(left, right, (R, T))


def _eye(fields: dict[str, Any], name: str) -> Eye:
    camera = fields[name]
    require_keys(camera, ("camera_model", "distortion_model", "intrinsics", "resolution"), name)
    model = str(camera["distortion_model"])
    if camera["camera_model"] != "pinhole" or model not in _MODELS:
        raise UserError(
            f"{name} has the model {camera['camera_model']}-{model}, which ROS's CameraInfo cannot describe; "
            "run Kalibr with --models pinhole-radtan or pinhole-equi"
        )
    intrinsics = numbers(f"{name}'s intrinsics", camera["intrinsics"], 4)
    coefficients = [0] * 4 if model == "none" else camera.get("distortion_coeffs")
    return Eye(
        camera_matrix(intrinsics[:2], intrinsics[2:]),
        numbers(f"{name}'s distortion_coeffs", coefficients),
        image_size(*numbers(f"{name}'s resolution", camera["resolution"], 2)),
        "radtan" if model == "none" else model,
    )
