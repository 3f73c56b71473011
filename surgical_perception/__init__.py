"""Depth, tracks, masks and pose from endoscope images. Importing this needs no ROS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surgical_perception.camera.calibration import Calibration
    from surgical_perception.camera.stereo_calibration import StereoCalibration
    from surgical_perception.errors import UserError
    from surgical_perception.perception.matcher import Matcher
    from surgical_perception.perception.mono_depth import MonoDepth
    from surgical_perception.perception.pipeline import Pipeline
    from surgical_perception.perception.stereo_depth import StereoDepth
    from surgical_perception.perception.tracker import Tracker

__all__ = [
    "Calibration",
    "Matcher",
    "MonoDepth",
    "Pipeline",
    "StereoCalibration",
    "StereoDepth",
    "Tracker",
    "UserError",
]

# Loaded on first use, so that `--help` and launch files do not wait for torch.
_MODULES = {
    "Calibration": "camera.calibration",
    "Matcher": "perception.matcher",
    "MonoDepth": "perception.mono_depth",
    "Pipeline": "perception.pipeline",
    "StereoCalibration": "camera.stereo_calibration",
    "StereoDepth": "perception.stereo_depth",
    "Tracker": "perception.tracker",
    "UserError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
