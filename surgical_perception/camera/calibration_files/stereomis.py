"""StereoMIS's StereoCalibration.ini. The coefficients are in OpenCV's order, and T is in mm."""

import configparser
import re

import numpy as np

from surgical_perception.camera.calibration import Matrix
from surgical_perception.camera.calibration_files.record import (
    Eye,
    Record,
    camera_matrix,
    image_size,
    numbers,
    require_keys,
)
from surgical_perception.errors import UserError

_SECTIONS = ("StereoLeft", "StereoRight")


def recognises(text: str) -> bool:
    return bool(re.search(r"^[ \t]*\[Stereo(Left|Right)\]", text, re.MULTILINE))


def read(text: str) -> Record:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    try:
        # An indented line would continue the value above it.
        parser.read_file((line.strip() for line in text.splitlines()), "the file")
    except configparser.Error as error:
        raise UserError(f"{' '.join(str(error).split())}; mend that line") from error
    require_keys(parser, _SECTIONS)
    left, right = (parser[name] for name in _SECTIONS)
    pose = _values(right, "R", "012345678").reshape(3, 3), _values(right, "T", "012")
    return Record(_eye(left), _eye(right), pose, 0.001)


def _eye(section: configparser.SectionProxy) -> Eye:
    count = 8 if "kc_5" in section else 5
    K = camera_matrix(_values(section, "fc", "xy"), _values(section, "cc", "xy"))
    D = _values(section, "kc", "01234567"[:count])
    return Eye(K, D if D[5:].any() else D[:5], image_size(*_values(section, "res", "xy")))


def _values(section: configparser.SectionProxy, name: str, endings: str) -> Matrix:
    keys = [f"{name}_{ending}" for ending in endings]
    require_keys(section, keys, f"[{section.name}]")
    return np.concatenate([numbers(f"{key} of [{section.name}]", section[key], 1) for key in keys])
