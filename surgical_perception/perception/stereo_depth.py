"""Metric depth from a stereo pair."""

from pathlib import Path
from typing import Any

import torch

from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.perception.pipeline import Pipeline


class StereoDepth(Pipeline):
    """`StereoDepth(rig)(left, right).depth`, from raw images. `weights` are the matcher's."""

    def __init__(
        self,
        rig: StereoCalibration,
        *,
        weights: str | Path | None = None,
        device: str | torch.device = "auto",
        **options: Any,
    ) -> None:
        super().__init__(_checked(rig), ["depth", "disparity"], device, matcher_weights=weights, **options)

    @property
    def rig(self) -> StereoCalibration:
        return _checked(self.calibration)

    @rig.setter
    def rig(self, rig: StereoCalibration) -> None:
        self.calibration = _checked(rig)


def _checked(rig: object) -> StereoCalibration:
    if not isinstance(rig, StereoCalibration):
        raise UserError(f"stereo depth needs a StereoCalibration, not {type(rig).__name__}")
    return rig
