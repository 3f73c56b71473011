"""Matching, tracking and stereo depth from host memory to host memory, each with its peer first."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from surgical_perception.camera.lens import rectified_image
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.evaluation.match_peers import corners, equalised, klt_step, sift
from surgical_perception.evaluation.sgbm import sgbm_disparity
from surgical_perception.evaluation.timing import Rival, once_compiled
from surgical_perception.perception.matcher import Matcher
from surgical_perception.perception.rig_check import depth_from_disparity
from surgical_perception.perception.stereo_depth import StereoDepth
from surgical_perception.perception.tracker import Tracker

Pair = tuple[np.ndarray, np.ndarray]


def matching_rivals(images: Sequence[np.ndarray], device: torch.device, compile: bool) -> dict[str, Rival]:
    pairs = list(zip(images, [*images[1:], images[0]], strict=True))
    ours = _ours(lambda compiled: Matcher(device=device, compile=compiled), pairs, compile)
    return {"SIFT after CLAHE, ratio test": lambda count: sift(*pairs[count % len(pairs)]), **ours}


def tracking_rivals(images: Sequence[np.ndarray], device: torch.device, compile: bool) -> dict[str, Rival]:
    greys = [equalised(image) for image in images]

    def klt(count: int) -> object:
        grey = equalised(images[count % len(images)])
        return klt_step(grey, greys[(count - 1) % len(greys)], corners(grey))

    ours = _ours(lambda compiled: Tracker(device=device, compile=compiled), [(x,) for x in images], compile)
    return {"KLT both ways, with new corners": klt, **ours}


def stereo_rivals(
    rig: StereoCalibration, pairs: Sequence[Pair], device: torch.device, compile: bool
) -> dict[str, Rival]:
    def sgbm(count: int) -> np.ndarray:
        left, right = map(rectified_image, pairs[count % len(pairs)], (rig.left, rig.right))
        return depth_from_disparity(rig, sgbm_disparity(left, right, round(rig.disparity_at_infinity_px)))

    ours = _ours(lambda compiled: StereoDepth(rig, device=device, compile=compiled), pairs, compile)
    return {"SGBM 3WAY, 192 disparities": sgbm, **ours}


def _ours(
    make: Callable[[bool], Matcher | Tracker | StereoDepth],
    inputs: Sequence[tuple[np.ndarray, ...]],
    compile: bool,
) -> dict[str, Rival]:
    def rival(compiled: bool) -> Rival:
        model = make(compiled)
        return once_compiled(lambda count: model(*inputs[count % len(inputs)]), model.runner)  # type: ignore[arg-type]

    return {"ours": rival(False), **({"ours, compiled": rival(True)} if compile else {})}
