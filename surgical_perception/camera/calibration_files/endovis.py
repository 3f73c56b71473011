"""The EndoVis challenges' camera_calibration.txt, in the terms of Bouguet's toolbox. T is in mm."""

import re

from surgical_perception.camera.calibration_files.record import (
    Eye,
    Record,
    Size,
    camera_matrix,
    image_size,
    numbers,
    require_keys,
    rotation,
)
from surgical_perception.camera.calibration_files.unstated import size_of_an_xi
from surgical_perception.yaml_text import require_unique

# Some files end in lines of another kind, so only these are read.
_ENTRY = re.compile(
    r"^[ \t]*(?:image_)?(Width|Height|Camera-[01]-\w+|Extrinsic-\w+)[ \t]*:([^/#\n]*)",
    re.MULTILINE | re.IGNORECASE,
)
_NEEDED = [*(f"Camera-{eye}-{key}" for eye in "01" for key in "FCK"), "Extrinsic-Omega", "Extrinsic-T"]


def recognises(text: str) -> bool:
    return bool(re.search(r"^[ \t]*Camera-[01]-[FCK][ \t]*:", text, re.MULTILINE))


def read(text: str) -> Record:
    entries = [(key.title(), re.split(r",?\s+", values.strip())) for key, values in _ENTRY.findall(text)]
    require_unique([key for key, _ in entries])
    fields = dict(entries)
    require_keys(fields, _NEEDED)
    T = numbers("Extrinsic-T", fields["Extrinsic-T"], 3)
    size: Size | None = size_of_an_xi(_eye(fields, "Camera-0", None).K, T)
    if "Width" in fields and "Height" in fields:
        size = image_size(fields["Width"], fields["Height"])
    R = rotation("Extrinsic-Omega", fields["Extrinsic-Omega"])
    return Record(_eye(fields, "Camera-0", size), _eye(fields, "Camera-1", size), (R, T), 0.001)


def _eye(fields: dict[str, list[str]], name: str, size: Size | None) -> Eye:
    focal, centre = (numbers(key, fields[key], 2) for key in (f"{name}-F", f"{name}-C"))
    alpha = numbers(f"{name}-Alpha", fields.get(f"{name}-Alpha", 0), 1)[0]
    D = numbers(f"{name}-K", fields[f"{name}-K"])
    return Eye(camera_matrix(focal, centre, alpha * focal[0]), D, size, "plumb_bob" if len(D) == 4 else None)
