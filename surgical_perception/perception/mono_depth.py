"""Depth from one image, by Surgical-DINO."""

from pathlib import Path

import torch

from surgical_perception.camera.calibration import Calibration
from surgical_perception.perception.pipeline import Pipeline
from surgical_perception.runtime.weights import DepthWeightsInfo


class MonoDepth(Pipeline):
    """`MonoDepth()(image).depth`. With a calibration, the depth is that of the rectified image."""

    def __init__(
        self,
        calibration: Calibration | None = None,
        *,
        weights: str | Path | None = None,
        backbone: str | Path | None = None,
        device: str | torch.device = "auto",
        compile: bool = False,
    ) -> None:
        super().__init__(calibration, ["depth"], device, weights=weights, backbone=backbone, compile=compile)

    @property
    def info(self) -> DepthWeightsInfo:
        assert self.mono_info
        return self.mono_info
