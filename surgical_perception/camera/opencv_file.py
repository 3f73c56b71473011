"""A stereo calibration in one OpenCV FileStorage file, such as SCARED's."""

import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from surgical_perception.camera.calibration import Calibration, Matrix, frozen_matrix
from surgical_perception.errors import UserError

_MATRICES = ("M1", "D1", "M2", "D2", "R", "T")
_METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_SURELY_METRES = 0.05  # no rig's baseline is this few mm, cm or chessboard squares
_SCARED = {"image_width": 1280, "image_height": 1024, "units": "mm"}
_FORMS = f"give a folder with left.yaml and right.yaml, or an OpenCV file with {' '.join(_MATRICES)}"


def read_opencv_rig(file: Path) -> tuple[Calibration, Calibration, Matrix, Matrix]:
    """Both eyes, then R and T in metres, from left to right."""
    fields = _read_fields(file)
    if missing := [name for name in _MATRICES if name not in fields]:
        raise UserError(f"it lacks {', '.join(missing)}; {_FORMS}")
    shift = frozen_matrix("T", fields["T"], (3,))
    if _is_scared(fields, shift):
        fields = {**_SCARED, **fields}
    if not {"image_width", "image_height"} <= fields.keys():
        raise UserError("it does not say what image size it is for; add image_width and image_height to it")
    length = np.linalg.norm(shift)
    units = fields.get("units", "m" if length < _SURELY_METRES else None)
    if not isinstance(units, str) or units not in _METRES_PER:
        raise UserError(f"T is {length:.4g} long, in an unknown unit; add the line 'units: mm' (or cm, or m)")
    return _eye(fields, "1"), _eye(fields, "2"), fields["R"], shift * _METRES_PER[units]


def _is_scared(fields: dict[str, Any], shift: Matrix) -> bool:
    """SCARED states neither size nor unit, so it is known by its da Vinci Xi's numbers."""
    (fx, _, cx), (_, _, cy), _ = frozen_matrix("M1", fields["M1"], (3, 3))
    like_an_xi = 900 < fx < 1300 and 500 < cx < 780 and 440 < cy < 580 and 3.5 < np.linalg.norm(shift) < 5
    return bool(like_an_xi) and not {"image_width", "image_height"} & fields.keys()


def _eye(fields: dict[str, Any], number: str) -> Calibration:
    K = frozen_matrix(f"M{number}", fields[f"M{number}"], (3, 3))
    D = frozen_matrix(f"D{number}", fields[f"D{number}"], (-1,))
    if len(D) == 4 and D.any() and "distortion_model" not in fields:
        raise UserError("4 coefficients fit two lenses; add 'distortion_model: plumb_bob' (or equidistant)")
    model = fields.get("distortion_model", "plumb_bob" if len(D) <= 5 else "rational_polynomial")
    return Calibration(
        fields["image_width"], fields["image_height"], K, D, np.eye(3), K @ np.eye(3, 4), model
    )


def _read_fields(file: Path) -> dict[str, Any]:
    storage = cv2.FileStorage()
    try:
        storage.open(file.read_text(encoding="utf-8-sig"), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        names = list(storage.root().keys())
    except OSError as error:
        raise UserError(f"cannot read it: {error.strerror}") from error
    except (cv2.error, ValueError) as error:
        place = re.search(r"\((\d+)\): ([^'\n]+)", str(error))
        cause = f" (line {place[1]}: {place[2]})" if place else ""
        raise UserError(f"OpenCV cannot read it{cause}; {_FORMS}") from error
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UserError(f"{repeated[0]} is given twice; keep one calibration in the file")
    wanted = {*_MATRICES, *_SCARED, "distortion_model"}
    return {name: _value(name, storage.getNode(name)) for name in names if name in wanted}


def _value(name: str, node: cv2.FileNode) -> Any:
    if node.isMap():
        try:
            return node.mat()
        except cv2.error as error:
            raise UserError(f"{name} is not an opencv-matrix; check its rows, cols, dt and data") from error
    if node.isSeq():
        return [_value(name, node.at(index)) for index in range(node.size())]
    return int(node.real()) if node.isInt() else node.real() if node.isReal() else node.string()
