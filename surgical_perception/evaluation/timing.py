"""Times rivals in turns, so that a busy machine slows them alike."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.runtime.cuda import CALLS_BEFORE_COMPILING
from surgical_perception.runtime.runner import Runner
from surgical_perception.sources.rendered import BASELINE_M, RenderedSource

Rival = Callable[[int], object]  # Called with a rising count, to pick its input by.

_ROUNDS = 5


def raw_frames(width: int, height: int) -> tuple[StereoCalibration, list[tuple[np.ndarray, np.ndarray]]]:
    """A short loop of the rendered scene through a distorted rig like a da Vinci Xi's."""
    focal_px, cy = 0.81 * width, height / 2
    left, right = (
        replace(
            Calibration.pinhole(width, height, focal_px, focal_px, x * width, cy),
            D=np.array([-0.02, 0, 0, 0]),
        )
        for x in (0.466, 0.538)
    )
    rig = StereoCalibration.from_extrinsics(left, right, np.eye(3), [-BASELINE_M, 0, 0])
    frames = list(islice(RenderedSource(frame_count=24, stereo=True, rig=rig), 4))
    return rig, [(frame.image, frame.right) for frame in frames + frames[2:0:-1] if frame.right is not None]


def once_compiled(rival: Rival, runner: Runner) -> Rival:
    for count in range(CALLS_BEFORE_COMPILING + 2):
        rival(count)
    runner.wait_until_compiled()
    return rival


def median_ms(rivals: Mapping[str, Rival], seconds: float) -> dict[str, float]:
    """Each rival runs for about `seconds` in all."""
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    for call in rivals.values():
        for count in range(3):
            call(count)
    for _ in range(_ROUNDS):
        for name, call in rivals.items():
            end = time.perf_counter() + seconds / _ROUNDS
            while (started := time.perf_counter()) < end:
                call(len(samples[name]))
                samples[name].append(time.perf_counter() - started)
    return {name: 1000 * float(np.median(times)) for name, times in samples.items()}
