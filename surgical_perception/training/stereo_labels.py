"""Our own stereo depth, as labels for the rectified left eye of a recording."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from surgical_perception.camera.limits import WORKING_PX
from surgical_perception.errors import UserError
from surgical_perception.perception.stereo_depth import StereoDepth
from surgical_perception.sources import Frame, Source

_MIN_CONFIDENCE, _MIN_COVERAGE = 0.8, 0.05


def stereo_labelled(
    source: Source, path: Path, backbone: str | None, device: torch.device
) -> Iterator[tuple[Frame, np.ndarray, np.ndarray]]:
    """Each frame that has enough sure depth, with its rectified left image and that depth."""
    model = StereoDepth(source.require_rig(), backbone=backbone, device=device, working_px=WORKING_PX)
    labelled, refused, problem = 0, 0, None
    for frame in source:
        assert frame.rig and frame.right is not None  # The source refuses a frame that loses them.
        model.rig = frame.rig
        result = model(frame.image, frame.right)
        refused, problem = refused + bool(result.check.problem), problem or result.check.problem
        depth = np.where(result.confidence > _MIN_CONFIDENCE, result.depth, np.float32("nan"))
        if np.isfinite(depth).mean() > _MIN_COVERAGE:
            labelled += 1
            yield frame, result.image, depth
    if refused > labelled:
        raise UserError(f"{path} cannot teach: {problem}")
