"""CameraInfo messages as `ros2 topic echo` and ROS 1's `rostopic echo` print them."""

import re
from types import SimpleNamespace
from typing import Any

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.calibration_files.record import Eye, Record, image_size, numbers, require_keys
from surgical_perception.camera.camera_info import calibration_from_message
from surgical_perception.errors import UserError
from surgical_perception.yaml_text import parse_yaml

_STAMPS_AND_NOTICES = re.compile(
    r"^[ \t]*(seq:|n?secs?:|nanosec:|WARNING:|A message was lost|total count).*\n?", re.MULTILINE
)


def recognises(text: str) -> bool:
    return all(re.search(rf"^{key}:", text, re.MULTILINE | re.IGNORECASE) for key in ("k", "p", "height"))


def read(text: str) -> Record:
    pieces = [piece.strip() for piece in re.split(r"---[ \t]*(?:\n|$)", _STAMPS_AND_NOTICES.sub("", text))]
    # Every message ends with ---, so what follows the last one was cut short by Ctrl-C.
    whole = [piece for piece in pieces[:-1] if recognises(piece)]
    if not whole or ("roi:" in pieces[-1] and "do_rectify:" in pieces[-1]):
        whole.append(pieces[-1])
    cameras = list({_camera_of(parse_yaml(message.expandtabs())) for message in set(whole)})
    if len(cameras) == 1:
        return Record(Eye.of(cameras[0]))
    left, *others = sorted(cameras, key=lambda camera: abs(camera.P[0, 3]))
    if len(others) > 1 or left.P[0, 3] or not others[0].P[0, 3]:
        raise UserError(f"its messages hold {len(cameras)} different calibrations; keep only the one to use")
    return Record(Eye.of(left), Eye.of(others[0]))


def _camera_of(message: Any) -> Calibration:
    fields = {str(key).lower(): value for key, value in _mapping(message).items()}
    require_keys(fields, ("width", "height", "d", "k", "r", "p"))
    width, height = image_size(fields["width"], fields["height"])
    roi = _mapping(fields.get("roi"))
    return calibration_from_message(
        SimpleNamespace(
            width=width,
            height=height,
            distortion_model=fields.get("distortion_model", "plumb_bob"),
            d=numbers("D", fields["d"]),
            k=numbers("K", fields["k"], 9),
            r=numbers("R", fields["r"], 9),
            p=numbers("P", fields["p"], 12),
            roi=SimpleNamespace(**_counts(roi, "x_offset", "y_offset", "width", "height")),
            **_counts(fields, "binning_x", "binning_y"),
        )
    )


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _counts(fields: dict[str, Any], *keys: str) -> dict[str, int]:
    return {key: int(numbers(key, fields.get(key, 0), 1)[0]) for key in keys}
