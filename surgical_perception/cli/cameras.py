"""Which eyes of a source a command uses."""

import sys

from surgical_perception.cli.options import Mode
from surgical_perception.errors import UserError
from surgical_perception.sources import Source


def uses_both_eyes(source: Source, mode: Mode | None) -> bool:
    """A calibration that the command needs, or that the user gave, must fit. Otherwise there is a warning."""
    stereo = mode is Mode.stereo if mode else source.is_stereo and source.is_meant_for_stereo
    if stereo:
        source.require_rig("; or, to use one eye, give --mode mono")
    elif source.camera.problem and source.has_calibration_file and not source.calibration:
        raise UserError(source.camera.problem)
    elif source.camera.problem and not (mode and source.calibration):
        print(f"warning: {source.camera.problem}", file=sys.stderr)
    return stereo
