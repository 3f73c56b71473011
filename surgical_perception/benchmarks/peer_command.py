"""A peer as the script that a lab would write: read a frame, run the peer, and save the array.

Run as `python -m ...peer_command JOB PEER CLIP OUT DEVICE`.
"""

import sys
import time
from pathlib import Path

import numpy as np

from surgical_perception.benchmarks.jobs import JOBS
from surgical_perception.benchmarks.measurement import Trial
from surgical_perception.benchmarks.methods import build_method
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.sources import open_source


def main(job: str, peer: str, clip: str, out: str, device: str) -> None:
    trial = Trial(Path(clip), device, compile=False, dino_size="small", seconds=0, camera_hz=0)
    method = build_method(peer, job, trial, StereoCalibration.load(clip))
    done_s = []
    for frame in open_source(trial.clip if JOBS[job].stereo else trial.clip / "left"):
        result = method.run(frame.image, frame.image if frame.right is None else frame.right)
        np.save(Path(out, frame.name), result)
        if job == "match":
            return
        done_s.append(time.monotonic())
    print(f"{len(done_s)} frames at {(len(done_s) - 1) / (done_s[-1] - done_s[0]):.2f} a second")


if __name__ == "__main__":
    main(*sys.argv[1:])
