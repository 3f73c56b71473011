"""`surgical-perception check`."""

import math
from itertools import islice
from statistics import median
from typing import Annotated, Any

from typer import Option

from surgical_perception.camera import limits
from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.calibrate import BOARD_HELP, SQUARE_HELP
from surgical_perception.cli.options import (
    Backbone,
    Device,
    MaxScaleDoubt,
    MaxVerticalError,
    SourceName,
    with_camera_options,
)
from surgical_perception.errors import UserError

_MAX_SQUARE_ERROR = 0.02
_MAX_STEP = 25  # so that an hour's recording is not decoded for a few frames


@with_camera_options
def check(
    camera_options: dict[str, Any],
    source: SourceName,
    board: Annotated[str | None, Option(help=BOARD_HELP)] = None,
    square_mm: Annotated[float | None, Option(help=SQUARE_HELP)] = None,
    frames: Annotated[int, bounded(1, 100_000, "How many frames to look at.")] = 30,
    max_scale_doubt: MaxScaleDoubt = limits.SCALE_DOUBT,
    max_vertical_error: MaxVerticalError = limits.VERTICAL_ERROR,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Say whether a stereo calibration fits a recording. With a chessboard, measure its squares too.

    Example: surgical-perception check board_bag --calibration calibration --board 11x8 --square-mm 3
    """
    import cv2
    import numpy as np

    from surgical_perception.camera.chessboard.board import Board
    from surgical_perception.camera.chessboard.measure import measure_squares
    from surgical_perception.cli.display import with_progress
    from surgical_perception.cli.findings import Findings
    from surgical_perception.sources import open_source

    if (board is None) != (square_mm is None):
        raise UserError("a chessboard needs both --board and --square-mm, such as --board 11x8 --square-mm 3")
    chessboard = Board.parse(board, square_mm) if board is not None and square_mm is not None else None
    recording = open_source(source, stereo=True, **camera_options)
    rig = recording.require_rig()
    turn_deg = math.degrees(np.linalg.norm(cv2.Rodrigues(rig.raw_to_rectified)[0]))
    print(
        f"Rig: {rig.width}x{rig.height}, focal length {rig.focal_px:.1f} px, baseline "
        f"{1000 * rig.baseline_m:.3f} mm; rectifying turns the left camera by {turn_deg:.1f} degrees"
    )

    from surgical_perception.perception.stereo_depth import StereoDepth

    model = StereoDepth(
        rig,
        backbone=backbone,
        device=device,
        max_scale_doubt=max_scale_doubt,
        max_vertical_error=max_vertical_error,
    )
    findings, checks, depths_m, squares_m = Findings(source, "metres"), [], [], []
    step = min(max((recording.frame_count or 0) // frames, 1), _MAX_STEP)
    total = min(frames, recording.frame_count or frames)
    for frame in with_progress(islice(recording, 0, frames * step, step), "Checking", total):
        assert frame.rig and frame.right is not None  # The source refuses a frame that loses them.
        model.rig = frame.rig
        result = model(frame.image, frame.right)
        findings.note(frame.name, result.check)
        checks.append(result.check)
        if (known := result.depth[np.isfinite(result.depth)]).size:
            depths_m.append(float(np.median(known)))
        if chessboard and (side_m := measure_squares(frame.rig, frame.image, frame.right, chessboard)):
            squares_m.append(side_m)

    if matched := [found for found in checks if not math.isnan(found.vertical_px)]:
        print(
            f"Rows: {median(found.vertical_px for found in matched):.2f} px apart, which is "
            f"{median(found.scale_doubt for found in matched):.1%} of the parallax; the limit is "
            f"{max_scale_doubt:.0%}"
        )
    typical = f", at {1000 * median(depths_m):.1f} mm" if depths_m else ""
    print(f"Metres: in {len(depths_m)} of {len(checks)} frames{typical}")
    if chessboard and squares_m:
        error = median(squares_m) / chessboard.square_m - 1
        print(
            f"Square: {1000 * median(squares_m):.3f} mm measured, {square_mm:g} mm true ({error:+.1%}), "
            f"in {len(squares_m)} frames"
        )
    findings.conclude()
    if not chessboard:
        print("The calibration fits, as far as images can show. Only a chessboard (--board) shows its scale.")
    elif not squares_m:
        raise UserError(f"no frame shows the whole {board} board in both eyes; count its inner corners")
    elif abs(error) > _MAX_SQUARE_ERROR:
        raise UserError(f"lengths are {error:+.1%} off; check --square-mm, or else calibrate again")
    else:
        print("The calibration fits.")
