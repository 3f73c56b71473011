"""Which eyes of a source a command uses."""

import sys

from surgical_perception.cli.options import Mode
from surgical_perception.errors import UserError
from surgical_perception.sources import Source


def uses_both_eyes(source: Source, mode: Mode | None) -> bool:
    """A calibration file that does not fit the eyes in use is an error. Other trouble gets a warning."""
    stereo = mode is Mode.stereo if mode else source.is_stereo and source.is_meant_for_stereo
    problem = source.camera.problem
    if stereo:
        source.require_rig("; or, to use one eye, give --mode mono")
    elif problem and source.has_calibration_file and not source.calibration:
        raise UserError(problem)
    elif problem and not (mode is Mode.mono and source.calibration):  # which has all that it asked for
        print(f"warning: {problem}", file=sys.stderr)
    return stereo
