"""Times whole commands, from image files to result files."""

import math
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from surgical_perception.benchmarks import peer_command
from surgical_perception.benchmarks.jobs import JOBS
from surgical_perception.benchmarks.measurement import Measurement, Trial, peak_memory_until_exit_mb
from surgical_perception.benchmarks.methods import peers_of
from surgical_perception.errors import UserError


def time_on_the_command_line(job: str, trial: Trial) -> list[Measurement]:
    with tempfile.TemporaryDirectory() as folder:
        commands: dict[str, list[str | Path]] = {
            peer: [peer_command.__name__, job, peer, trial.clip, folder, trial.device]
            for peer in peers_of(job)[:1]
        }
        ours = [word.format(clip=trial.clip, out=f"{folder}/ours") for word in JOBS[job].command.split()]
        commands["ours"] = ["surgical_perception.cli.main", *ours, "--device", trial.device]
        return [_time(name, command) for name, command in commands.items()]


def _time(name: str, module_and_arguments: list[str | Path]) -> Measurement:
    """The mean time of a frame after the first. All the rest of the command's time is its start-up."""
    with tempfile.TemporaryFile("w+") as log:
        began_s = time.monotonic()
        with subprocess.Popen([sys.executable, "-m", *module_and_arguments], stdout=log, stderr=log) as child:
            peak_mb = peak_memory_until_exit_mb(child)
        whole_s = time.monotonic() - began_s
        log.seek(0)
        said = log.read()
    if child.returncode:
        raise UserError(f"the command for {name} failed:\n{said.rstrip()}")
    if not (rate := re.search(r"(\d+) frames at ([\d.]+) a second", said)):  # One pair is the whole job.
        return Measurement(name, 1000 * whole_s, math.nan, 1000 * whole_s, whole_s, peak_mb)
    frame_s = 1 / float(rate[2])
    return Measurement(
        name, 1000 * frame_s, math.nan, 1000 * frame_s, whole_s - (int(rate[1]) - 1) * frame_s, peak_mb
    )
