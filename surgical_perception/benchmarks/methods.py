"""Each job's methods. One imports only what it needs, as that is part of its start-up time and memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

from surgical_perception.benchmarks.measurement import Trial
from surgical_perception.camera.lens import rectified_image
from surgical_perception.camera.limits import CPU_WORKING_PX, MAX_ANCHORS, WORKING_PX
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.camera.working_size import working_size
from surgical_perception.evaluation.match_peers import corners, equalised, klt_step, sift
from surgical_perception.evaluation.sgbm import sgbm_disparity

if TYPE_CHECKING:
    from surgical_perception.runtime.runner import Runner

_SGBM_DISPARITIES = 96
# Features keep off instruments only in jobs that ask for those, since no peer does that work.
_OUTPUTS = {
    "mono": ["depth"],
    "mask": ["depth", "instruments"],
    "stereo": ["depth"],
    "both": ["depth", "tracks"],
    "all": ["depth", "tracks", "instruments"],
    "track": ["tracks"],
    "anchors": ["depth", "tracks", "instruments", "anchors"],
}


class Method(NamedTuple):
    run: Callable[[np.ndarray, np.ndarray], Any]  # on the left and the right image
    runner: Runner | None = None


Builder = Callable[[Trial, StereoCalibration], Method]


def peers_of(job: str) -> dict[str, Builder]:
    """Each gives one array, and works at the size that we refine at. Times are given against the first."""
    stereo: dict[str, Builder] = {"SGBM": partial(_stereo, _sgbm), "DIS": partial(_stereo, _dis)}
    return {
        "mono": {"paper's recipe": _paper} if find_spec("transformers") else {},
        "mask": {"mono depth alone": partial(_ours, "mono", False)},
        "stereo": stereo | {f"SGBM at {CPU_WORKING_PX} px": partial(_stereo, _sgbm, px=CPU_WORKING_PX)},
        "both": {"SGBM": stereo["SGBM"], "DIS and KLT": _dis_and_klt},
        "all": {"SGBM": stereo["SGBM"]},
        "anchors": {"without anchors": partial(_ours, "all", False)},
        "match": {"SIFT": _sift},
        "track": {"KLT": _klt},
    }[job]  # type: ignore[return-value]


def methods_of(job: str, compile: bool) -> dict[str, Builder]:
    methods: dict[str, Builder] = {**peers_of(job), "ours": partial(_ours, job, False)}
    if compile and "paper's recipe" in methods:
        methods["paper's recipe, fp16, compiled"] = partial(_paper, compiled=True)
    if compile:
        methods["ours, compiled"] = partial(_ours, job, True)
    return methods


def _ours(job: str, compiled: bool, trial: Trial, rig: StereoCalibration) -> Method:
    from surgical_perception import Matcher, Pipeline

    if job == "match":
        matcher = Matcher(device=trial.device, compile=compiled)
        return Method(matcher, matcher.runner)
    kind = Pipeline
    if job == "mono" and trial.dino_size != "small":
        from surgical_perception.benchmarks.untrained import untrained_pipeline

        kind = untrained_pipeline(trial.dino_size)
    outputs, has_rig = _OUTPUTS[job], job not in ("mono", "mask", "track")
    everywhere = "instruments" not in outputs
    pipeline = kind(
        rig if has_rig else None, outputs, trial.device, compile=compiled, track_instruments=everywhere
    )

    def run(left: np.ndarray, right: np.ndarray) -> object:
        result = pipeline(left, right if has_rig else None)
        if job == "anchors" and not pipeline.anchor_count and result.tracks:
            pipeline.add_anchors(np.resize(result.tracks.points, (MAX_ANCHORS, 2)))
        return result

    return Method(run, pipeline.runner)


def _paper(trial: Trial, _: StereoCalibration, compiled: bool = False) -> Method:
    from surgical_perception.benchmarks.paper_recipe import paper_recipe

    estimate = paper_recipe(trial.dino_size, trial.device, compiled)
    return Method(lambda left, _: estimate(left))


def _shrunk(image: np.ndarray, px: int = WORKING_PX) -> np.ndarray:
    size = working_size(image.shape, px)
    return image if size == image.shape[:2] else cv2.resize(image, size[::-1])


def _sgbm(left: np.ndarray, right: np.ndarray, at_infinity_px: float) -> np.ndarray:
    return sgbm_disparity(left, right, round(at_infinity_px), _SGBM_DISPARITIES)


def _dis(left: np.ndarray, right: np.ndarray, _: float) -> np.ndarray:
    greys = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (left, right))
    return -cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(*greys, None)[..., 0]  # type: ignore[call-overload]


def _stereo(
    match: Callable[[np.ndarray, np.ndarray, float], np.ndarray],
    _: Trial,
    rig: StereoCalibration,
    px: int = WORKING_PX,
) -> Method:
    def run(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        ours, theirs = (_shrunk(rectified_image(*eye), px) for eye in ((left, rig.left), (right, rig.right)))
        scale = ours.shape[1] / rig.width
        parallax = (
            match(ours, theirs, rig.disparity_at_infinity_px * scale) - rig.disparity_at_infinity_px * scale
        )
        depth = cv2.divide(rig.focal_px * rig.baseline_m * scale, parallax)
        return cv2.resize(depth, (rig.width, rig.height))

    return Method(run)


def _dis_and_klt(trial: Trial, rig: StereoCalibration) -> Method:
    depth, tracks = _stereo(_dis, trial, rig), _klt()
    return Method(lambda left, right: (tracks.run(left, right), depth.run(left, right))[1])


def _sift(*_: object) -> Method:
    def run(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        ours, theirs = _shrunk(a), _shrunk(b)
        found, scale = sift(ours, theirs), np.divide(a.shape[1::-1], ours.shape[1::-1])
        return np.hstack([found.points_a * scale, found.points_b * scale])

    return Method(run)


def _klt(*_: object) -> Method:
    greys: list[np.ndarray] = []

    def run(image: np.ndarray, _: np.ndarray) -> np.ndarray:
        greys[:] = [*greys[-1:], equalised(_shrunk(image))]
        return klt_step(greys[-1], greys[0], corners(greys[-1]))[0]

    return Method(run)
