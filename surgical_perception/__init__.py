"""Depth and matched features from endoscope images. Importing this needs no ROS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surgical_perception.camera.calibration import Calibration
    from surgical_perception.errors import UserError
    from surgical_perception.perception.mono_depth import MonoDepth

__all__ = ["Calibration", "MonoDepth", "UserError"]

# Loaded on first use, so that `--help` and launch files do not wait for torch.
_MODULES = {
    "Calibration": "camera.calibration",
    "MonoDepth": "perception.mono_depth",
    "UserError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
