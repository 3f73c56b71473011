"""camera_calibration's ost.txt and camera_calibration_parsers' .ini: one camera, or both in turn."""

import re

from surgical_perception.camera.calibration_files import ros_yaml
from surgical_perception.camera.calibration_files.record import Eye, Record
from surgical_perception.errors import UserError
from surgical_perception.yaml_text import require_unique

_YAML_KEYS = {
    "width": "image_width",
    "height": "image_height",
    "camera matrix": "camera_matrix",
    "distortion": "distortion_coefficients",
    "rectification": "rectification_matrix",
    "projection": "projection_matrix",
}
_START = re.compile(r"^[ \t]*\[image\][ \t]*$", re.MULTILINE)
_ENTRY = re.compile(rf"^[ \t]*({'|'.join(_YAML_KEYS)})\b((?:\s+[-+.\d]\S*)*)", re.MULTILINE)


def recognises(text: str) -> bool:
    return bool(_START.search(text)) and "camera matrix" in text


def read(text: str) -> Record:
    blocks = _START.split(re.sub(r"#.*", "", text))[1:]
    if len(blocks) > 2:
        raise UserError(f"it holds {len(blocks)} cameras; keep one left and one right")
    # The names say which eye is which, so that exchanging them swaps the eyes.
    blocks.sort(key=lambda block: bool(re.search(r"\[[^\]\n]*right", block, re.IGNORECASE)))
    return Record(_eye(blocks[0]), _eye(blocks[1]) if len(blocks) == 2 else None)


def _eye(block: str) -> Eye:
    entries = _ENTRY.findall(block)
    require_unique([name for name, _ in entries])
    fields = {_YAML_KEYS[name]: values.split() for name, values in entries}
    # Only the fisheye model is written with 4 coefficients.
    if len(fields.get("distortion_coefficients", ())) == 4:
        fields["distortion_model"] = "equidistant"
    return ros_yaml.read(fields).left
