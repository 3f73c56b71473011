"""`surgical-perception depth`."""

import sys
import time
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surgical_perception.cli.options import Backbone, Device
from surgical_perception.errors import UserError

SourceName = Annotated[
    str, Argument(help="A bag, a SCARED, Hamlyn or SERV-CT sequence, a video, images, or 'rendered'.")
]


class Mode(str, Enum):
    mono = "mono"
    stereo = "stereo"


def depth(
    source: SourceName,
    out: Annotated[
        Path | None, Option(help="A new or empty folder.", show_default="SOURCE's name + _depth")
    ] = None,
    mode: Annotated[
        Mode | None, Option(help="stereo gives metres.", show_default="stereo for a calibrated pair")
    ] = None,
    calibration: Annotated[
        Path | None, Option(help="A ROS camera file, or a stereo calibration.", show_default="the source's")
    ] = None,
    weights: Annotated[
        Path | None, Option(help="The monocular model's; implies mono.", show_default="the shipped one")
    ] = None,
    matcher_weights: Annotated[
        Path | None, Option(help="The stereo matcher's.", show_default="the shipped one")
    ] = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Write a depth file for every frame, and a video of image and depth side by side.

    Example: surgical-perception depth operation.mp4 --out operation_depth

    Example: surgical-perception depth SCARED/dataset_1/keyframe_1
    """
    from surgical_perception.cli.depth_models import MonoRun, StereoRun
    from surgical_perception.cli.depth_writer import DepthWriter, require_empty
    from surgical_perception.cli.display import track
    from surgical_perception.runtime.device import describe_device
    from surgical_perception.sources import open_source

    if weights and mode is Mode.stereo:
        raise UserError("--weights is the monocular model's file; give --matcher-weights, or --mode mono")
    frames = open_source(source, stereo=mode is Mode.stereo)
    out = out or Path(f"{Path(source.partition(':/')[0]).resolve().stem}_depth")
    require_empty(out)
    run: MonoRun | StereoRun
    if mode is Mode.stereo or (not (mode or weights) and frames.is_stereo and (calibration or frames.rig)):
        run = StereoRun(frames, calibration, weights=matcher_weights, backbone=backbone, device=device)
    else:
        if frames.calibration_problem and not calibration:
            print(f"warning: {frames.calibration_problem}; give --calibration", file=sys.stderr)
        run = MonoRun(frames, calibration, weights=weights, backbone=backbone, device=device)

    started = time.monotonic()
    with DepthWriter(out, run.is_metric, frames.rate_hz) as writer:
        for frame in track(frames, describe_device(run.model.device), frames.frame_count):
            if result := run(frame):
                writer.write(frame.name, result.image, result.depth)
    if writer.count:
        unit = "in metres" if run.is_metric else "of unknown scale, not metres"
        print(f"{writer.count} frames at {writer.count / (time.monotonic() - started):.1f} a second")
        print(f"Depth {unit}: {writer.folder}\nTo look at: {writer.preview}")
    if run.withheld:
        name, problem = next(iter(run.withheld.items()))
        raise UserError(f"{len(run.withheld)} frames of {source} got no depth, first {name}: {problem}")
