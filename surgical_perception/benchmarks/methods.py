"""Each job's methods. One imports only what it needs, as that is part of its start-up time and memory."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from surgical_perception.benchmarks import peers
from surgical_perception.benchmarks.clip import read_outline
from surgical_perception.benchmarks.jobs import JOBS, SMALL_SGBM
from surgical_perception.benchmarks.measurement import Trial
from surgical_perception.camera.limits import CPU_WORKING_PX
from surgical_perception.camera.stereo_calibration import StereoCalibration

if TYPE_CHECKING:
    from surgical_perception.runtime.runner import Runner

_PAPER, _PAPER_COMPILED = "paper's recipe", "paper's recipe, fp16, compiled"
_OURS, _OURS_COMPILED = "ours", "ours, compiled"
_PEERS: dict[str, Callable[[Trial, StereoCalibration], Callable[[np.ndarray, np.ndarray], Any]]] = {
    _PAPER: lambda trial, _: _paper(trial, compiled=False),
    _PAPER_COMPILED: lambda trial, _: _paper(trial, compiled=True),
    "mono depth alone": lambda trial, _: _mono_depth(trial),
    "DIS": lambda _, rig: peers.stereo_depth(rig, peers.by_dis),
    "SGBM": lambda _, rig: peers.stereo_depth(rig, peers.by_sgbm),
    SMALL_SGBM: lambda _, rig: peers.stereo_depth(rig, peers.by_sgbm, CPU_WORKING_PX),
    "SIFT": lambda *_: peers.sift_matches,
    "KLT": lambda *_: peers.klt_tracks(),
    "KLT on anchors": lambda trial, _: peers.klt_anchors(read_outline(trial.clip)),
    "DIS from the first frame": lambda trial, _: peers.dis_anchors(read_outline(trial.clip)),
    "SGBM, KLT and PnP": lambda _, rig: peers.pnp_pose(rig),
    "DIS and KLT": lambda _, rig: peers.depth_and_tracks(rig),
}


class Method(NamedTuple):
    run: Callable[[np.ndarray, np.ndarray], Any]  # on the left and the right image
    runner: Runner | None = None


def peers_of(job: str) -> list[str]:
    return [name for name in JOBS[job].peers if name != _PAPER or find_spec("transformers")]


def methods_of(job: str, compile: bool) -> list[str]:
    names = [*peers_of(job), _OURS]
    if compile:
        names += [_PAPER_COMPILED, _OURS_COMPILED] if _PAPER in names else [_OURS_COMPILED]
    return names


def build_method(name: str, job: str, trial: Trial, rig: StereoCalibration) -> Method:
    if name in _PEERS:
        return Method(_PEERS[name](trial, rig))
    return _ours(job, trial, rig, compiled=name == _OURS_COMPILED)


def _ours(name: str, trial: Trial, rig: StereoCalibration, compiled: bool) -> Method:
    from surgical_perception import Matcher, Pipeline

    job = JOBS[name]
    if not job.outputs:
        matcher = Matcher(device=trial.device, compile=compiled)
        return Method(matcher, matcher.runner)
    kind = Pipeline
    if name == "mono" and trial.dino_size != "small":
        from surgical_perception.benchmarks.untrained import untrained_pipeline

        kind = untrained_pipeline(trial.dino_size)
    pipeline = kind(
        rig if job.stereo else None,
        job.outputs,
        trial.device,
        compile=compiled,
        track_instruments=job.track_instruments,
    )

    def run(left: np.ndarray, right: np.ndarray) -> object:
        result = pipeline(left, right if job.stereo else None)
        if "anchors" in job.outputs and not pipeline.anchor_count:
            pipeline.add_anchors(read_outline(trial.clip), outline=True)
        return result

    return Method(run, pipeline.runner)


def _mono_depth(trial: Trial) -> peers.Peer:
    from surgical_perception import Pipeline

    pipeline = Pipeline(None, ["depth"], trial.device)
    return lambda left, _: pipeline(left).depth


def _paper(trial: Trial, compiled: bool) -> peers.Peer:
    from surgical_perception.benchmarks.paper_recipe import paper_recipe

    estimate = paper_recipe(trial.dino_size, trial.device, compiled)
    return lambda left, _: estimate(left)
