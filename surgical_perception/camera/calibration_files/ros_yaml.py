"""The YAML file that ROS's camera_calibration and camera_info_manager keep for each camera."""

from typing import Any

import numpy as np
import yaml

from surgical_perception.camera.calibration import YAML_MATRICES, Calibration
from surgical_perception.camera.calibration_files.record import (
    Eye,
    Record,
    image_size,
    lens_model,
    numbers,
    require_keys,
)


def recognises(fields: dict[str, Any]) -> bool:
    return "projection_matrix" in fields or "rectification_matrix" in fields


def read(fields: dict[str, Any]) -> Record:
    require_keys(fields, ("image_width", "image_height", *YAML_MATRICES.values()))
    counts = {"K": 9, "D": -1, "R": 9, "P": 12}
    K, D, R, P = (numbers(name, fields[YAML_MATRICES[name]], count) for name, count in counts.items())
    model = lens_model(fields.get("distortion_model", fields.get("camera_model")), D)
    size = image_size(fields["image_width"], fields["image_height"])
    return Record(Eye.of(Calibration(*size, K, D, R, P, model)))


def as_text(camera: Calibration, name: str) -> str:
    fields: dict[str, Any] = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_name": name,
        "distortion_model": camera.distortion_model,
    }
    for attribute, key in YAML_MATRICES.items():
        matrix = np.atleast_2d(getattr(camera, attribute))
        fields[key] = {"rows": matrix.shape[0], "cols": matrix.shape[1], "data": matrix.ravel().tolist()}
    return yaml.safe_dump(fields, default_flow_style=None, sort_keys=False)
