"""Features that keep their ids from frame to frame, in one eye or with metric positions from two."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.perception.pipeline import Pipeline
from surgical_perception.perception.track_table import Tracks


class Tracker(Pipeline):
    """`tracker(image)`, or `tracker(left, right)` with a rig. `weights` are the matcher's."""

    def __init__(
        self,
        calibration: Calibration | StereoCalibration | None = None,
        *,
        weights: str | Path | None = None,
        device: str | torch.device = "auto",
        working_px: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(
            calibration, ["tracks"], device, matcher_weights=weights, tracking_px=working_px, **options
        )

    def __call__(self, image: np.ndarray, right: np.ndarray | None = None) -> Tracks:  # type: ignore[override]
        tracks = super().__call__(image, right).tracks
        assert tracks
        return tracks
