"""Weights files: safetensors that say what they are. Loading is strict and runs no code."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from surgical_perception.camera.calibration import Calibration
from surgical_perception.errors import UserError
from surgical_perception.networks.surgical_dino import SurgicalDino, SurgicalDinoConfig
from surgical_perception.resources import share_path
from surgical_perception.runtime.backbone import load_backbone
from surgical_perception.runtime.records import Record, parse_record

FORMAT_VERSION = 1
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
    save_weights(path, _DEPTH_MODEL, info, tensors)


def load_depth_weights(path: str | Path) -> tuple[DepthWeightsInfo, dict[str, Tensor]]:
    return load_weights(path, _DEPTH_MODEL, DepthWeightsInfo)


def load_depth_network(
    weights: str | Path | None = None, backbone: str | Path | None = None
) -> tuple[SurgicalDino, DepthWeightsInfo]:
    weights = weights or shipped_depth_weights()
    info, tensors = load_depth_weights(weights)
    config = info.network
    network = SurgicalDino(config, load_backbone(backbone or info.backbone, config.size, config.input_px))
    copy_strictly(network.adapter(), tensors, weights)
    return network, info


def save_weights(path: str | Path, model: str, info: Any, tensors: Mapping[str, Tensor]) -> None:
    metadata = {"model": model, "format_version": str(FORMAT_VERSION), "info": json.dumps(asdict(info))}
    write_whole(Path(path), save({k: v.detach().cpu().contiguous() for k, v in tensors.items()}, metadata))


def load_weights(path: str | Path, model: str, kind: type[Record]) -> tuple[Record, dict[str, Tensor]]:
    file = Path(path).expanduser()
    fix = "give a .safetensors file from `surgical-perception train`, or none for the shipped one"
    if not file.is_file():
        raise UserError(f"the weights file {file} does not exist; {fix}")
    try:
        with safe_open(file, "pt") as opened:
            metadata = opened.metadata() or {}
            if metadata.get("model") != model:
                raise UserError(f"it holds {metadata.get('model', 'an unknown model')}, not {model}")
            if metadata.get("format_version") != str(FORMAT_VERSION):
                fix = "upgrade surgical_perception"
                raise UserError(
                    f"its format version is {metadata.get('format_version')}, not {FORMAT_VERSION}"
                )
            info = parse_record(kind, json.loads(metadata.get("info", "null")), "info")
            # Cloned, so that the file may be replaced while they are in use.
            return info, {name: opened.get_tensor(name).clone() for name in opened.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, ValueError) as error:
        raise UserError(f"cannot use the weights file {file}: {error}; {fix}") from error


@torch.no_grad()
def copy_strictly(targets: Mapping[str, Tensor], tensors: Mapping[str, Tensor], file: str | Path) -> None:
    check_fit(targets, tensors, file)
    for name, target in targets.items():
        target.copy_(tensors[name])


def check_fit(targets: Mapping[str, Tensor], tensors: Mapping[str, Tensor], file: str | Path) -> None:
    for name in sorted({*targets, *tensors}):
        wanted, actual = (tuple(x[name].shape) if name in x else "absent" for x in (targets, tensors))
        if wanted != actual:
            raise UserError(f"{file} does not fit its network: {name} should be {wanted} but is {actual}")
        if not tensors[name].isfinite().all():
            raise UserError(f"{file} is damaged: {name} holds NaN or infinity; copy or train it again")


def write_whole(path: Path, content: bytes) -> None:
    """Being killed leaves the old file or the new one, never a part."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error
