"""Times whole commands, from image files to result files."""

import math
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from surgical_perception.benchmarks import peer_command
from surgical_perception.benchmarks.measurement import Measurement, Trial, peak_memory_until_exit_mb
from surgical_perception.benchmarks.methods import peers_of
from surgical_perception.errors import UserError


def time_on_the_command_line(job: str, trial: Trial) -> list[Measurement]:
    clip = trial.clip
    with tempfile.TemporaryDirectory() as out:
        ours: dict[str, list[str | Path]] = {
            "mono": ["depth", clip / "left", "--out", f"{out}/depth", "--depth-only"],
            "stereo": ["depth", clip, "--out", f"{out}/depth", "--depth-only"],
            "match": ["match", clip / "left/0.jpg", clip / "right/0.jpg", "--out", f"{out}/matches.png"],
            "track": ["track", clip / "left", "--out", f"{out}/tracks.csv", "--track-instruments"],
        }
        return [
            *(
                _time(peer, [peer_command.__name__, job, peer, clip, out, trial.device])
                for peer in peers_of(job)
            ),
            _time("ours", ["surgical_perception.cli.main", *ours[job], "--device", trial.device]),
        ]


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
