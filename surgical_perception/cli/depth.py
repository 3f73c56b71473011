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
    Ignore,
    MaxScaleDoubt,
    MaxVerticalError,
    MinConfidence,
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
    instruments: Annotated[bool, Option(help="Write their masks too. On a CPU, that slows stereo.")] = True,
    ignore: Ignore = None,
    min_confidence: MinConfidence = limits.CONFIDENCE,
    max_scale_doubt: MaxScaleDoubt = limits.SCALE_DOUBT,
    max_vertical_error: MaxVerticalError = limits.VERTICAL_ERROR,
    weights: Annotated[
        Path | None, Option(help="The monocular model's; implies mono.", show_default="the shipped one")
    ] = None,
    matcher_weights: Annotated[
        Path | None, Option(help="The matcher's.", show_default="the shipped one")
    ] = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Write a depth file and an instrument mask for every frame, and a video of image and depth side by side.

    Example: surgical-perception depth operation.mp4 --out operation_depth

    Example: surgical-perception depth SCARED/dataset_1/keyframe_1
    """
    from surgical_perception.cli.cameras import uses_both_eyes
    from surgical_perception.cli.depth_writer import DepthWriter, require_empty
    from surgical_perception.cli.findings import Findings
    from surgical_perception.cli.frame_loop import each_result
    from surgical_perception.perception.pipeline import Pipeline
    from surgical_perception.sources import open_source
    from surgical_perception.sources.images import read_mask

    if weights and mode is Mode.stereo:
        raise UserError("--weights is the monocular model's file; give --matcher-weights, or --mode mono")
    frames = open_source(source, stereo=mode is Mode.stereo, **camera_options(context))
    out = out or output_name(source, "_depth")
    require_empty(out)
    stereo = uses_both_eyes(frames, Mode.mono if weights else mode)
    outputs = ["depth", "instruments"] if instruments else ["depth"]
    pipeline = Pipeline(
        frames.rig if stereo else frames.calibration,
        outputs,
        device,
        weights=weights,
        matcher_weights=matcher_weights,
        backbone=backbone,
        ignore=read_mask(ignore) if ignore else None,
        min_confidence=min_confidence,
        max_scale_doubt=max_scale_doubt,
        max_vertical_error=max_vertical_error,
    )
    pipeline.view_checker.looks_for_two_eyes = packing == "auto" and not frames.is_stereo
    is_metric, findings = pipeline.is_metric, Findings(source, "depth")
    with DepthWriter(out, is_metric, frames.rate_hz) as writer:
        for frame, result in each_result(frames, pipeline, stereo, ["image", *outputs]):
            if is_metric and not result.is_metric:
                raise UserError(f"the weights are not metric for the camera of frame {frame.name}")
            findings.note(frame.name, result.check)
            if result.depth is not None and not result.check.problem:
                writer.write(frame.name, result.image, result.depth, result.instruments)
        findings.conclude()
    unit = "in metres" if is_metric else "of unknown scale, not metres"
    print(f"Depth {unit}: {writer.folder}\nTo look at: {writer.preview}")
