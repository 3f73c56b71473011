"""Depth from one image, by Surgical-DINO."""

from typing import Any

import numpy as np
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
        device: str | torch.device = "auto",
        **options: Any,
    ) -> None:
        super().__init__(calibration, ["depth"], device, **options)

    def alone(self, image: np.ndarray) -> np.ndarray:
        """The depth of an image that follows no other, so that nothing steadies it."""
        self.reset()
        return self(image).depth

    @property
    def info(self) -> DepthWeightsInfo:
        assert self.mono_info
        return self.mono_info
