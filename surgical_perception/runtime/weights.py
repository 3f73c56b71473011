"""Surgical-DINO's weights files, and the camera that they are metric for."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from surgical_perception.camera.calibration import Calibration
from surgical_perception.networks.surgical_dino import SurgicalDino, SurgicalDinoConfig
from surgical_perception.resources import share_path
from surgical_perception.runtime.backbone import load_backbone
from surgical_perception.runtime.weights_file import copy_strictly, load_weights, save_weights

_DEPTH_MODEL = "surgical-dino"


@dataclass(frozen=True)
class MetricCamera:
    """The camera a metric model was trained for: rectified focal lengths and centre, per image side."""

    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def of(cls, calibration: Calibration) -> "MetricCamera":
        (fx, _, cx, _), (_, fy, cy, _) = calibration.P[:2].tolist()
        width, height = calibration.width, calibration.height
        return cls(fx / width, fy / height, (cx + 0.5) / width, (cy + 0.5) / height)

    def matches(self, calibration: Calibration) -> bool:
        """Calibrating one scope twice differs by less than this; another scope or zoom by more."""
        other = MetricCamera.of(calibration)
        same_focus = np.allclose((other.fx, other.fy), (self.fx, self.fy), rtol=0.01, atol=0)
        return same_focus and np.allclose((other.cx, other.cy), (self.cx, self.cy), rtol=0, atol=0.01)


@dataclass(frozen=True)
class MeasuredError:
    against: str
    frames: int
    abs_rel: float  # After median scaling.
    unscaled_abs_rel: float


@dataclass(frozen=True)
class DepthWeightsInfo:
    backbone: str
    network: SurgicalDinoConfig
    training_data: str
    sequences: tuple[str, ...] = ()  # Those it was trained on, which evaluation leaves out.
    error: MeasuredError | None = None
    metric_camera: MetricCamera | None = None  # None: the scale is unknown.


def shipped_depth_weights() -> Path:
    return share_path("models", "surgical_dino_small.safetensors")


def save_depth_weights(path: str | Path, info: DepthWeightsInfo, tensors: Mapping[str, Tensor]) -> None:
    save_weights(path, _DEPTH_MODEL, info, tensors, version=2)


def load_depth_weights(path: str | Path) -> tuple[DepthWeightsInfo, dict[str, Tensor]]:
    return load_weights(path, _DEPTH_MODEL, DepthWeightsInfo, [with_edges_stated])


def with_edges_stated(record: Any) -> Any:
    """Upgrades a record from format version 1, whose `network` had neither `edges` nor `gpu_input_px`."""
    if not (isinstance(record, dict) and isinstance(record.get("network"), dict)):
        return record
    return {**record, "network": {"edges": False, "gpu_input_px": None, **record["network"]}}


def load_depth_network(
    weights: str | Path | None = None, backbone: str | Path | None = None
) -> tuple[SurgicalDino, DepthWeightsInfo]:
    weights = weights or shipped_depth_weights()
    info, tensors = load_depth_weights(weights)
    config = info.network
    network = SurgicalDino(config, load_backbone(backbone or info.backbone, config.size, config.input_px))
    copy_strictly(network.adapter(), tensors, weights)
    return network, info
