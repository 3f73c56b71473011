"""`surgical-perception track`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from surgical_perception.camera import limits
from surgical_perception.cli.options import (
    Backbone,
    Device,
    DeviceWorkingPx,
    Ignore,
    MaxScaleDoubt,
    MaxVerticalError,
    MinConfidence,
    Mode,
    ModeChoice,
    SourceName,
    Weights,
    output_name,
    with_camera_options,
)
from surgical_perception.cli.results import require_new_file, result_file

_MONO_COLUMNS = {"id": "%d", "age": "%d", "u": "%.2f", "v": "%.2f", "score": "%.3f"}
_STEREO_COLUMNS = {**_MONO_COLUMNS, "u_right": "%.2f", "v_right": "%.2f", **dict.fromkeys("xyz", "%.6f")}


@with_camera_options
def track(
    camera_options: dict[str, Any],
    source: SourceName,
    out: Annotated[
        Path | None, Option(help="A new file.", show_default="SOURCE's name + _tracks.csv")
    ] = None,
    mode: ModeChoice = None,
    ignore: Ignore = None,
    min_confidence: MinConfidence = limits.CONFIDENCE,
    max_scale_doubt: MaxScaleDoubt = limits.SCALE_DOUBT,
    max_vertical_error: MaxVerticalError = limits.VERTICAL_ERROR,
    max_tracks: Annotated[int, Option(help="The most features in a frame.")] = limits.TRACKS,
    track_instruments: Annotated[bool, Option(help="Put features on instruments too.")] = False,
    working_px: DeviceWorkingPx = None,
    weights: Weights = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Track features through a source, and write a CSV with a row for each feature in each frame.

    Example: surgical-perception track operation.mp4 --out tracks.csv
    """
    from surgical_perception.cli.cameras import uses_both_eyes
    from surgical_perception.cli.findings import Findings
    from surgical_perception.cli.frame_loop import each_result
    from surgical_perception.cli.frame_table import FrameTable
    from surgical_perception.perception.tracker import Tracker
    from surgical_perception.sources import open_source
    from surgical_perception.sources.images import read_mask

    frames = open_source(source, stereo=mode is Mode.stereo, **camera_options)
    out = out or output_name(source, "_tracks.csv")
    require_new_file(out)
    stereo = uses_both_eyes(frames, mode)
    tracker = Tracker(
        frames.rig if stereo else frames.calibration,
        weights=weights,
        backbone=backbone,
        device=device,
        max_tracks=max_tracks,
        track_instruments=track_instruments,
        working_px=working_px,
        ignore=read_mask(ignore) if ignore else None,
        min_confidence=min_confidence,
        max_scale_doubt=max_scale_doubt,
        max_vertical_error=max_vertical_error,
    )
    findings = Findings(source, "x, y and z")
    with result_file(out) as file:
        table = FrameTable(file, _STEREO_COLUMNS if stereo else _MONO_COLUMNS)
        for frame, result in each_result(frames, tracker, stereo, ["tracks"]):
            tracks = result.tracks
            assert tracks
            by_the_rig = (tracks.points_right, tracks.xyz) if stereo else ()
            table.write_frame(tracks.ids, tracks.ages, tracks.points, tracks.scores, *by_the_rig)
            if tracks.check:
                findings.note(frame.name, tracks.check)
        print(f"Tracks: {out}")
        if stereo:
            findings.conclude()
