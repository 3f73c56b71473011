"""`surgical-perception calibrate`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from surgical_perception.cli.options import Packing, SourceName, SwapEyes
from surgical_perception.errors import UserError, require_new
from surgical_perception.files import whole_file

if TYPE_CHECKING:
    from surgical_perception.camera.chessboard.board import Board
    from surgical_perception.camera.chessboard.calibrate import Calibrated

BOARD_HELP = "The chessboard's inner corners along each side: 11x8 for 12 by 9 squares."
SQUARE_HELP = "A square's side in millimetres, as measured on the board."
_FILES = ("left.yaml", "right.yaml", "coverage.png")


def calibrate(
    source: SourceName,
    board: Annotated[str, Option(help=BOARD_HELP)],
    square_mm: Annotated[float, Option(help=SQUARE_HELP)],
    out: Annotated[Path, Option(help="The folder for left.yaml, right.yaml and coverage.png.")],
    packing: Packing = "auto",
    swap_eyes: SwapEyes = False,
) -> None:
    """Calibrate a stereo rig from a recording of a chessboard.

    Example: surgical-perception calibrate board_bag --board 11x8 --square-mm 3 --out calibration
    """
    from surgical_perception.camera.chessboard.board import Board
    from surgical_perception.camera.chessboard.calibrate import calibrate_rig
    from surgical_perception.cli.display import with_progress
    from surgical_perception.sources import open_source

    chessboard, out = Board.parse(board, square_mm), out.expanduser()
    require_new(*(out / name for name in _FILES))
    recording = open_source(source, stereo=True, packing=packing, swap_eyes=swap_eyes)
    if recording.first.is_rectified:
        raise UserError(f"the images of {source} are rectified already; calibrate on the camera's image_raw")
    frames = with_progress(recording, "Finding the board", recording.frame_count)
    pairs = ((frame.image, frame.right) for frame in frames if frame.right is not None)
    result = calibrate_rig(pairs, chessboard, recording.frame_count)
    _save(result, out)
    _report(result, chessboard)
    print(f"Wrote {', '.join(_FILES)} in {out}")


def _save(result: "Calibrated", out: Path) -> None:
    import cv2

    from surgical_perception.camera.calibration_files import ros_yaml
    from surgical_perception.camera.chessboard import coverage

    rig = result.rig
    picture = coverage.picture(result.views, result.outliers, (rig.width, rig.height))
    contents = (
        ros_yaml.as_text(rig.left, "left").encode(),
        ros_yaml.as_text(rig.right, "right").encode(),
        cv2.imencode(".png", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes(),
    )
    require_new(*(out / name for name in _FILES))  # The search may have taken minutes.
    with ExitStack() as files:  # None gets its name before all are written.
        for name, content in zip(_FILES, contents, strict=True):
            files.enter_context(whole_file(out / name)).write_bytes(content)


def _report(result: "Calibrated", board: "Board") -> None:
    rig, held_out = result.rig, result.held_out
    print(
        f"The board is in {result.found} of {result.searched} pairs searched; {len(result.views)} views are "
        f"used, and {len(result.outliers)} left out as outliers. They cover {result.coverage:.0%} of the "
        f"image.\nRig: {rig.width}x{rig.height}, focal length {rig.focal_px:.1f} px "
        f"+/- {result.focal_deviation:.1%}, baseline {1000 * rig.baseline_m:.3f} mm\n"
        "On held-out views:\n"
        f"  reprojection error  {held_out.reprojection_px:.2f} px\n"
        f"  vertical error      {held_out.vertical_px:.2f} px\n"
        f"  measured square     {1000 * held_out.square_m:.3f} mm for {1000 * board.square_m:g} mm; "
        f"a view is {held_out.square_error:.2%} off"
    )
    for warning in result.warnings:
        print(f"warning: {warning}", file=sys.stderr)
