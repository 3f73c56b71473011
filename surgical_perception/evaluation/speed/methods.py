"""Each job's methods. One imports only what it needs, as that is part of its start-up time and memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from surgical_perception.camera.disparity import depth_from_disparity
from surgical_perception.camera.lens import rectified_image
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.evaluation.match_peers import corners, equalised, klt_step, sift
from surgical_perception.evaluation.sgbm import sgbm_disparity
from surgical_perception.evaluation.speed.measurement import Trial

if TYPE_CHECKING:
    from surgical_perception.runtime.runner import Runner


class Method(NamedTuple):
    run: Callable[[np.ndarray, np.ndarray], Any]  # on the left and the right image
    runner: Runner | None = None


Builder = Callable[[Trial, StereoCalibration], Method]


def methods_of(job: str, compile: bool) -> dict[str, Builder]:
    """The peer comes first."""
    name, peer = PEERS[job]
    methods: dict[str, Builder] = {name: peer, "ours": partial(_ours, job, False)}
    if compile and job == "mono":
        methods[f"{name}, fp16, compiled"] = partial(_paper, compiled=True)
    if compile:
        methods["ours, compiled"] = partial(_ours, job, True)
    return methods


def _ours(job: str, compiled: bool, trial: Trial, rig: StereoCalibration) -> Method:
    from surgical_perception import Matcher, MonoDepth, StereoDepth, Tracker

    options: dict[str, Any] = {"device": trial.device, "compile": compiled}
    if job in ("stereo", "match"):
        of_pairs = StereoDepth(rig, **options) if job == "stereo" else Matcher(**options)
        return Method(of_pairs, of_pairs.runner)
    if job == "mono" and trial.dino_size != "small":
        return _untrained_mono(trial, compiled)
    model = MonoDepth(**options) if job == "mono" else Tracker(**options)
    return Method(lambda left, _: model(left), model.runner)


def _untrained_mono(trial: Trial, compiled: bool) -> Method:
    """No weights are shipped for the larger backbones, and their values do not change the time."""
    import torch

    from surgical_perception.networks.dinov2 import SIZES, Dinov2
    from surgical_perception.networks.surgical_dino import SurgicalDino, SurgicalDinoConfig
    from surgical_perception.perception.mono_depth import MonoDepthFrame
    from surgical_perception.runtime.runner import Runner

    config = SurgicalDinoConfig(trial.dino_size, normalise_taps=True)  # type: ignore[arg-type]
    network = SurgicalDino(config, Dinov2(SIZES[config.size], config.input_px))
    runner = Runner(MonoDepthFrame(network), torch.device(trial.device), compile=compiled)
    return Method(lambda left, _: runner(left), runner)


def _paper(trial: Trial, _: StereoCalibration, compiled: bool = False) -> Method:
    from surgical_perception.evaluation.speed.paper_recipe import paper_recipe

    estimate = paper_recipe(trial.dino_size, trial.device, compiled)
    return Method(lambda left, _: estimate(left))


def _sgbm(_: Trial, rig: StereoCalibration) -> Method:
    def run(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        pair = rectified_image(left, rig.left), rectified_image(right, rig.right)
        return depth_from_disparity(rig, sgbm_disparity(*pair, round(rig.disparity_at_infinity_px)))

    return Method(run)


def _sift(*_: object) -> Method:
    def run(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        found = sift(a, b)
        return np.hstack([found.points_a, found.points_b])

    return Method(run)


def _klt(*_: object) -> Method:
    greys: list[np.ndarray] = []

    def run(image: np.ndarray, _: np.ndarray) -> np.ndarray:
        greys[:] = [*greys[-1:], equalised(image)]
        return klt_step(greys[-1], greys[0], corners(greys[-1]))[0]

    return Method(run)


# Each gives one array.
PEERS: dict[str, tuple[str, Builder]] = {
    "mono": ("paper's recipe", _paper),
    "stereo": ("SGBM", _sgbm),
    "match": ("SIFT", _sift),
    "track": ("KLT", _klt),
}
