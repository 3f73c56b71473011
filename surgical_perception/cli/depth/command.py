"""`surgical-perception depth`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from surgical_perception.camera import limits
from surgical_perception.cli.options import (
    Backbone,
    Device,
    Ignore,
    MaxScaleDoubt,
    MaxVerticalError,
    MinConfidence,
    Mode,
    ModeChoice,
    SourceName,
    output_name,
    with_camera_options,
)
from surgical_perception.cli.results import require_empty
from surgical_perception.errors import UserError
from surgical_perception.resources import share_path


@with_camera_options
def depth(
    camera_options: dict[str, Any],
    source: SourceName,
    out: Annotated[
        Path | None, Option(help="A new or empty folder.", show_default="SOURCE's name + _depth")
    ] = None,
    mode: ModeChoice = None,
    depth_only: Annotated[
        bool, Option("--depth-only", help="Write only depth and its preview, which is faster.")
    ] = False,
    fuse: Annotated[bool, Option("--fuse", help="Also fuse the tissue into a coloured surface.")] = False,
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
    """Write every frame's depth, a preview and, with a calibration, a data set for Open3D and SLAM.

    The same command goes on after an interruption.

    Example: surgical-perception depth operation.mp4 --out operation_depth

    Example: surgical-perception depth SCARED/dataset_1/keyframe_1
    """
    from surgical_perception.cli.cameras import uses_both_eyes
    from surgical_perception.cli.depth import rgbd
    from surgical_perception.cli.depth.journal import digest_of_settings
    from surgical_perception.cli.depth.resuming import Remainder
    from surgical_perception.cli.depth.surface import fuse_surface, import_open3d
    from surgical_perception.cli.depth.writer import DepthWriter, Plan
    from surgical_perception.cli.findings import Findings
    from surgical_perception.cli.frame_loop import each_result, result_of
    from surgical_perception.perception.pipeline import Pipeline
    from surgical_perception.sources import open_source
    from surgical_perception.sources.images import read_mask

    if weights and mode is Mode.stereo:
        raise UserError("--weights is the monocular model's file; give --matcher-weights, or --mode mono")
    frames = open_source(source, stereo=mode is Mode.stereo, **camera_options)
    out = out or output_name(source, "_depth")
    require_empty(out)
    stereo = uses_both_eyes(frames, Mode.mono if weights else mode)
    if fuse and (depth_only or not stereo):
        raise UserError("--fuse needs poses; give a calibrated stereo source, and leave out --depth-only")
    if fuse:
        import_open3d()
    outputs = ["depth"] if depth_only else ["depth", "instruments", *["pose"] * stereo]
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
    if fuse and pipeline.missing:
        raise UserError(f"cannot fuse the tissue alone, as {pipeline.missing}")
    pipeline.view_checker.looks_for_two_eyes = camera_options["packing"] == "auto" and not frames.is_stereo
    fields = ["image", *outputs] if depth_only else ["image", "confidence", *outputs]
    settings = digest_of_settings(
        (
            stereo,
            outputs,
            backbone,
            bool(pipeline.missing),
            min_confidence,
            max_scale_doubt,
            max_vertical_error,
        ),
        filter(None, [weights, matcher_weights, ignore, *sorted(share_path("models").glob("*.safetensors"))]),
    )
    plan = Plan(pipeline.is_metric, stereo, depth_only, frames.rate_hz, settings)
    findings = Findings(source, "depth")
    with DepthWriter(out, plan) as writer:
        remainder = Remainder(frames, writer, findings, lambda x: result_of(x, pipeline, stereo, fields))
        for frame, result in each_result(remainder, pipeline, stereo, fields):
            if plan.is_metric and not result.is_metric:
                raise UserError(f"the weights are not metric for the camera of frame {frame.name}")
            findings.note(frame.name, result.check)
            writer.write(frame, remainder.in_first_origin(frame, result))
        findings.conclude()
    unit = "in metres" if plan.is_metric else "of unknown scale, not metres"
    print(f"Depth {unit}: {writer.folder}\nTo look at: {writer.preview.path}")
    for folder in writer.data_sets:
        print(f"Data set: {folder} ({rgbd.summary(folder)})")
        if fuse:
            print(fuse_surface(folder, folder / rgbd.SURFACE))
