"""The results of OpenCV's stereoCalibrate, stereoRectify or calibrateCamera, in any container."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from surgical_perception.camera.calibration import Matrix
from surgical_perception.camera.calibration_files.opencv_keys import canonical_fields
from surgical_perception.camera.calibration_files.record import (
    Eye,
    Record,
    Size,
    UnknownForm,
    image_size,
    numbers,
    rotation,
)
from surgical_perception.camera.calibration_files.unstated import in_order, size_of_an_xi
from surgical_perception.errors import UserError

_METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_NEEDED = "K1 D1 K2 D2 R T (or M1 and M2 for K1 and K2) as OpenCV's stereoCalibrate returns them"


def read(given: dict[str, Any]) -> Record:
    fields = canonical_fields(given)
    if not (fields.keys() & {"K1", "K2", "P2"} or {"K", "D"} <= fields.keys()):
        raise UnknownForm(f"it has no camera matrix with its distortion; give ROS's files, or {_NEEDED}")
    if not fields.keys() & {"K1", "K2", "P2"}:
        return _sized(Record(_eye(fields, "")), fields)
    pose = None
    if fields.keys() & {"R", "T"}:
        _require(fields, "K1", "D1", "K2", "D2", "R", "T")
        pose = rotation("R", fields["R"]), numbers("T", fields["T"], 3)
        left, right = _eye(fields, "1"), _eye(fields, "2")
    elif fields.keys() & {"P1", "P2"}:
        left, right = _rectified_eye(fields, "1"), _rectified_eye(fields, "2")
    else:
        _require(fields, "K1", "D1", "K2", "D2")
        left, right = _eye(fields, "1"), _eye(fields, "2")
    like_scared = size_of_an_xi(left.K, pose[1]) if pose and "M1" in given else None
    return _sized(Record(left, right, pose, _metres_per_unit(fields, pose)), fields, like_scared)


def _require(fields: dict[str, Any], *names: str) -> None:
    if missing := [name for name in names if name not in fields]:
        raise UserError(f"it lacks {', '.join(missing)}; give {_NEEDED}")


def _stated(fields: dict[str, Any], name: str, eye: str) -> Any:
    """The eye's own value, or the one for both."""
    return fields.get(name + eye, fields.get(name))


def _eye(fields: dict[str, Any], eye: str) -> Eye:
    K = numbers(f"K{eye}", fields[f"K{eye}"], 9).reshape(3, 3)
    if K[2, :2].any() and not K[:2, 2].any():
        raise UserError(
            f"K{eye} is transposed, as in MATLAB's IntrinsicMatrix; export the camera matrices and R "
            "with stereoParametersToOpenCV, which transposes both"
        )
    model = _stated(fields, "distortion_model", eye)
    return Eye(K, numbers(f"D{eye}", fields[f"D{eye}"]), None, model)


def _rectified_eye(fields: dict[str, Any], eye: str) -> Eye:
    _require(fields, "P1", "P2")
    P = numbers(f"P{eye}", fields[f"P{eye}"], 12).reshape(3, 4)
    if not fields.keys() & {"K1", "K2", "R1", "R2"}:  # The images are rectified already.
        return Eye(P[:, :3], np.zeros(5), P=P)
    _require(fields, "K1", "D1", "R1", "K2", "D2", "R2")
    return replace(_eye(fields, eye), R=rotation(f"R{eye}", fields[f"R{eye}"]), P=P)


def _sized(record: Record, fields: dict[str, Any], otherwise: Size | None = None) -> Record:
    matrices = [eye.K for eye in (record.left, record.right) if eye]

    def size_of(eye: str) -> Size | None:
        width, height, sides = (_stated(fields, name, eye) for name in ("width", "height", "size"))
        if width is not None and height is not None:
            return image_size(width, height)
        if sides is None:
            return otherwise
        # A NumPy shape may end in the number of channels.
        return in_order(image_size(*numbers("the image size", numbers("size", sides)[:2], 2)), matrices)

    right = record.right and replace(record.right, size=size_of("2") or size_of("1"))
    return replace(record, left=replace(record.left, size=size_of("1")), right=right)


def _metres_per_unit(fields: dict[str, Any], pose: tuple[Matrix, Matrix] | None) -> float | None:
    if "units" in fields:
        text = re.sub(r"met(er|re)s?", "m", str(fields["units"]).lower())
        text = text.replace("milli", "m").replace("centi", "c")
        if not (match := re.fullmatch(r"(\d*\.?\d+)? ?(mm|cm|m)", text)):
            raise UserError(f"units is {fields['units']!r}; make it mm, cm, m or a square's side, as '3 mm'")
        return float(match[1] or 1) * _METRES_PER[match[2]]
    if pose and "baseline_mm" in fields:
        baseline_m = numbers("baseline_mm", fields["baseline_mm"], 1)[0] / 1000
        for unit in _METRES_PER.values():
            if math.isclose(np.linalg.norm(pose[1]) * unit, baseline_m, rel_tol=0.05):
                return unit
    return None
