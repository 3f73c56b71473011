"""Measures the pose's time, memory and drift over laps of a rendered operation, for docs/benchmarks.md."""

import argparse
import time

import numpy as np
import psutil

from surgical_perception import Pipeline
from surgical_perception.perception.pose.odometry import Odometry
from surgical_perception.runtime.memory import reuse_freed_memory
from surgical_perception.sources.rendered_operation import RenderedOperation


class TimedOdometry(Odometry):
    def update(self, *arguments):
        started_s = time.thread_time()
        estimate = super().update(*arguments)
        self.took_ms = 1000 * (time.thread_time() - started_s)
        return estimate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("seed", 101), ("width", 640), ("laps", 10)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    reuse_freed_memory()
    frames = list(RenderedOperation(options.seed, options.width, options.width * 4 // 5))
    pipeline = Pipeline(frames[0].rig, ["pose"], "cpu")
    pipeline(frames[0].image, frames[0].right)  # The networks' first run is slow.
    pipeline.reset()
    pipeline._odometry = odometry = TimedOdometry(frames[0].rig, pipeline._anchors.matcher)
    for lap in range(1, options.laps + 1):
        times_ms, errors_mm = [], []
        for frame in frames:
            pose = pipeline(frame.image, frame.right).pose
            times_ms.append(odometry.took_ms)
            if pose is not None:
                errors_mm.append(1000 * np.linalg.norm((frames[0].pose @ pose - frame.pose)[:3, 3]))
        print(
            f"lap {lap}: {np.mean(times_ms):.1f} ms a frame (median {np.median(times_ms):.1f}, most "
            f"{max(times_ms):.0f}), {psutil.Process().memory_info().rss / 2**20:.0f} MB, {len(errors_mm)} "
            f"poses, at worst {max(errors_mm, default=np.nan):.2f} mm off",
            flush=True,
        )


if __name__ == "__main__":
    main()
