"""`surgical-perception depth`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from surgical_perception.cli.options import (
    Backbone,
    CalibrationFile,
    Device,
    Mode,
    ModeChoice,
    SourceName,
    output_name,
)
from surgical_perception.errors import UserError

_OTHER_CAMERA = "the camera changes to one that the weights are not metric for"


def depth(
    source: SourceName,
    out: Annotated[
        Path | None, Option(help="A new or empty folder.", show_default="SOURCE's name + _depth")
    ] = None,
    mode: ModeChoice = None,
    calibration: CalibrationFile = None,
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
    from surgical_perception import MonoDepth, StereoDepth
    from surgical_perception.cli.cameras import left_eyes, rigs, uses_both_eyes
    from surgical_perception.cli.depth_writer import DepthWriter, require_empty
    from surgical_perception.cli.frame_loop import each_frame, fail_if_withheld
    from surgical_perception.runtime.device import describe_device
    from surgical_perception.sources import open_source

    if weights and mode is Mode.stereo:
        raise UserError("--weights is the monocular model's file; give --matcher-weights, or --mode mono")
    frames = open_source(source, stereo=mode is Mode.stereo)
    out = out or output_name(source, "_depth")
    require_empty(out)
    model: MonoDepth | StereoDepth
    if not weights and uses_both_eyes(frames, mode, calibration):
        rig_of = rigs(frames, calibration)
        model = StereoDepth(rig_of(None), weights=matcher_weights, backbone=backbone, device=device)
    else:
        eye_of = left_eyes(frames, calibration)
        model = MonoDepth(eye_of(None), weights=weights, backbone=backbone, device=device)
    is_metric = isinstance(model, StereoDepth) or model.is_metric

    withheld = {}  # the cause, by frame
    with DepthWriter(out, is_metric, frames.rate_hz) as writer:
        for frame in each_frame(frames, describe_device(model.device)):
            if isinstance(model, StereoDepth):
                assert frame.right is not None
                model.rig = rig_of(frame)
                stereo = model(frame.image, frame.right)
                image, depth, problem = stereo.image, stereo.depth, stereo.check.problem
            else:
                model.calibration = eye_of(frame)
                mono = model(frame.image)
                image, depth = mono.image, mono.depth
                problem = _OTHER_CAMERA if is_metric and not mono.is_metric else None
            if problem:
                withheld[frame.name] = problem
            else:
                writer.write(frame.name, image, depth)
    if writer.count:
        unit = "in metres" if is_metric else "of unknown scale, not metres"
        print(f"Depth {unit}: {writer.folder}\nTo look at: {writer.preview}")
    fail_if_withheld(withheld, source, "depth")
