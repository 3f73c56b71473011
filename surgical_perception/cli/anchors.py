"""`surgical-perception anchors`."""

import re
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from surgical_perception.camera import limits
from surgical_perception.cli.options import (
    Backbone,
    Device,
    MaxScaleDoubt,
    MaxVerticalError,
    Mode,
    ModeChoice,
    SourceName,
    Weights,
    output_name,
    with_camera_options,
)
from surgical_perception.cli.results import require_empty, result_file, unfinished_result
from surgical_perception.errors import UserError

_COLUMNS = {
    **dict.fromkeys(("id", "outline", "visible"), "%d"),
    **dict.fromkeys(("u", "v", "score"), "%.2f"),
    **dict.fromkeys("xyz", "%.6f"),
}
_TABLE, _VIDEO = "anchors.csv", "anchors.mp4"
_MAX_OUTLINE_BYTES = 10**6


@with_camera_options
def anchors(
    camera_options: dict[str, Any],
    source: SourceName,
    point: Annotated[list[str] | None, Option(help="X,Y in the first frame. May be repeated.")] = None,
    outline: Annotated[
        list[Path] | None, Option(help="A text file with X,Y on each line. May be repeated.")
    ] = None,
    out: Annotated[Path | None, Option(help="A new folder.", show_default="SOURCE's name + _anchors")] = None,
    mode: ModeChoice = None,
    max_scale_doubt: MaxScaleDoubt = limits.SCALE_DOUBT,
    max_vertical_error: MaxVerticalError = limits.VERTICAL_ERROR,
    weights: Weights = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Pin points or outlines on the tissue of the first (rectified) frame, and write a video and a CSV.

    Example: surgical-perception anchors operation.mp4 --point 410,260 --outline margin.txt
    """
    marks = [([_pixel(text, "--point")], False) for text in point or ()]
    marks += [(_read_outline(path), True) for path in outline or ()]
    if not marks:
        raise UserError("there is nothing to follow; give --point X,Y or --outline FILE")

    from surgical_perception.cli.cameras import uses_both_eyes
    from surgical_perception.cli.findings import Findings
    from surgical_perception.cli.frame_loop import each_result
    from surgical_perception.cli.frame_table import FrameTable
    from surgical_perception.cli.preview_video import PreviewVideo
    from surgical_perception.perception.pipeline import Pipeline
    from surgical_perception.pictures import draw_anchors
    from surgical_perception.sources import open_source

    frames = open_source(source, stereo=mode is Mode.stereo, **camera_options)
    out = out or output_name(source, "_anchors")
    require_empty(out)
    stereo = uses_both_eyes(frames, mode)
    pipeline = Pipeline(
        frames.rig if stereo else frames.calibration,
        ["anchors"],
        device,
        matcher_weights=weights,
        backbone=backbone,
        max_scale_doubt=max_scale_doubt,
        max_vertical_error=max_vertical_error,
    )
    # The first frame is passed over twice, so that it has its rows too.
    pipeline(frames.first.image, frames.first.right if stereo else None)
    for points, is_outline in marks:
        pipeline.add_anchors(points, outline=is_outline)
    findings = Findings(source, "x, y and z")
    with (
        unfinished_result(out, [_TABLE, _VIDEO, ".anchors.*"]),
        result_file(out / _TABLE) as file,
        closing(PreviewVideo(out / _VIDEO, frames.rate_hz)) as video,
    ):
        table = FrameTable(file, _COLUMNS)
        for frame, result in each_result(frames, pipeline, stereo, ["anchors"]):
            found = result.anchors
            table.write_frame(found.ids, found.outlines, found.visible, found.points, found.scores, found.xyz)
            video.write(
                draw_anchors(result.image, found.points, found.visible, found.outlines, result.instruments)
            )
            findings.note(frame.name, result.check)
    print(f"Anchors: {out / _TABLE}\nTo look at: {out / _VIDEO}")
    if stereo:
        findings.conclude()


def _pixel(text: str, where: str) -> tuple[float, float]:
    try:
        x, y = map(float, re.findall(r'[^\s,;"]+', text))
    except ValueError as error:
        raise UserError(f"{where} has {text[:40]!r}; give X,Y in pixels, such as 410,260") from error
    return x, y


def _read_outline(path: Path) -> list[tuple[float, float]]:
    """Comments after `# `, and a heading such as `x,y`, are passed over."""
    if path.stat().st_size > _MAX_OUTLINE_BYTES:
        raise UserError(f"{path} is too large for an outline; give at most {limits.MAX_ANCHORS} points")
    text = path.read_text("utf-8-sig", "replace")
    lines = re.sub(r"#( .*|$)", "", text, flags=re.MULTILINE).splitlines()  # A spreadsheet's #N/A is none.
    numbered = [(number, line) for number, line in enumerate(lines, start=1) if line.strip(',;"\t ')]
    if numbered and numbered[0][1].lstrip('" ')[:1].lower() in ("x", "u"):
        del numbered[0]
    return [_pixel(line, f"line {number} of {path}") for number, line in numbered]
