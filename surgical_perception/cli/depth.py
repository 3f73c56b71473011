"""`surgical-perception depth`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from surgical_perception.camera import limits
from surgical_perception.cli.options import (
    Backbone,
    CalibrationFile,
    Crop,
    Device,
    MaxScaleDoubt,
    MaxVerticalError,
    Mode,
    ModeChoice,
    Packing,
    Rectification,
    SourceName,
    SwapEyes,
    camera_options,
    output_name,
)
from surgical_perception.errors import UserError


def depth(
    context: Context,
    source: SourceName,
    out: Annotated[
        Path | None, Option(help="A new or empty folder.", show_default="SOURCE's name + _depth")
    ] = None,
    mode: ModeChoice = None,
    calibration: CalibrationFile = None,
    rectification: Rectification = "auto",
    packing: Packing = "auto",
    crop: Crop = "",
    swap_eyes: SwapEyes = False,
    max_scale_doubt: MaxScaleDoubt = limits.SCALE_DOUBT,
    max_vertical_error: MaxVerticalError = limits.VERTICAL_ERROR,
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
    from surgical_perception.cli.cameras import uses_both_eyes
    from surgical_perception.cli.depth_writer import DepthWriter, require_empty
    from surgical_perception.cli.findings import Findings
    from surgical_perception.cli.frame_loop import each_frame
    from surgical_perception.perception.mono_depth import MonoDepth, MonoDepthResult
    from surgical_perception.perception.stereo_depth import StereoDepth, StereoDepthResult
    from surgical_perception.runtime.device import describe_device
    from surgical_perception.sources import open_source

    if weights and mode is Mode.stereo:
        raise UserError("--weights is the monocular model's file; give --matcher-weights, or --mode mono")
    frames = open_source(source, stereo=mode is Mode.stereo, **camera_options(context))
    out = out or output_name(source, "_depth")
    require_empty(out)
    model: MonoDepth | StereoDepth
    if uses_both_eyes(frames, Mode.mono if weights else mode):
        model = StereoDepth(
            frames.require_rig(),
            weights=matcher_weights,
            backbone=backbone,
            device=device,
            max_scale_doubt=max_scale_doubt,
            max_vertical_error=max_vertical_error,
        )
    else:
        model = MonoDepth(frames.calibration, weights=weights, backbone=backbone, device=device)
        model.checker.looks_for_two_eyes = packing == "auto" and not frames.is_stereo
    is_metric = isinstance(model, StereoDepth) or model.is_metric

    findings = Findings(source, "depth")
    with DepthWriter(out, is_metric, frames.rate_hz) as writer:
        for frame in each_frame(frames, describe_device(model.device)):
            result: MonoDepthResult | StereoDepthResult
            if isinstance(model, StereoDepth):
                assert frame.rig and frame.right is not None  # The source refuses a frame that loses them.
                model.rig = frame.rig
                result = model(frame.image, frame.right)
            else:
                model.calibration = frame.calibration
                if is_metric and not model.is_metric:
                    raise UserError(f"the weights are not metric for the camera of frame {frame.name}")
                result = model(frame.image)
            findings.note(frame.name, result.check)
            if not result.check.problem:
                writer.write(frame.name, result.image, result.depth)
        findings.conclude()
    unit = "in metres" if is_metric else "of unknown scale, not metres"
    print(f"Depth {unit}: {writer.folder}\nTo look at: {writer.preview}")
