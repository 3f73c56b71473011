"""Which eyes of a source a command uses, and each frame's calibration. A file wins over the source's own."""

import sys
from collections.abc import Callable
from pathlib import Path

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.cli.options import Mode
from surgical_perception.errors import UserError
from surgical_perception.sources import Frame, Source


def uses_both_eyes(source: Source, mode: Mode | None, file: Path | None) -> bool:
    return mode is Mode.stereo if mode else source.is_stereo and bool(file or source.rig)


def left_eyes(source: Source, file: Path | None) -> Callable[[Frame | None], Calibration | None]:
    """Without a frame, the one that the source starts with."""
    if source.calibration_problem and not file:
        print(f"warning: {source.calibration_problem}; give --calibration", file=sys.stderr)
    given = Calibration.load(file) if file else None
    return lambda frame: given or next(iter(source.cameras_of(frame, stereo=False)), None)


def rigs(source: Source, file: Path | None) -> Callable[[Frame | None], StereoCalibration]:
    """Without a frame, the one that the source starts with."""
    try:
        given = StereoCalibration.load(file) if file else None
    except UserError as error:
        raise UserError(f"{error}; or, to use one eye, give --mode mono") from error
    if not (first := given or source.rig):
        cause = source.calibration_problem or "the source has no stereo calibration"
        raise UserError(f"{cause}; give --calibration, or --mode mono")
    latest = first

    def rig_of(frame: Frame | None) -> StereoCalibration:
        nonlocal latest
        latest = given or (frame.rig if frame else None) or latest
        return latest

    return rig_of
