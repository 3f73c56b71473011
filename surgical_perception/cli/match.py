"""`surgical-perception match`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surgical_perception.camera import limits
from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import Device, Weights, WorkingPx
from surgical_perception.errors import require_new
from surgical_perception.files import whole_file


def match(
    a: Annotated[Path, Argument(help="An image.")],
    b: Annotated[Path, Argument(help="Another, of any size.")],
    out: Annotated[
        Path | None, Option(help="The picture; the CSV goes beside it.", show_default="A_B.png")
    ] = None,
    max_matches: Annotated[int, bounded(1, 10**6, "The most matches to keep.")] = 1024,
    working_px: WorkingPx = limits.WORKING_PX,
    weights: Weights = None,
    device: Device = "auto",
) -> None:
    """Match two images, and save a picture and a CSV of x_a, y_a, x_b, y_b and score, best first.

    Example: surgical-perception match before.png after.png --out matches.png
    """
    import numpy as np

    from surgical_perception.pictures import draw_matches
    from surgical_perception.sources.images import read_image, require_image_name, write_image

    first, second = read_image(a), read_image(b)
    picture = out or Path(f"{a.stem}_{b.stem}.png")
    require_image_name(picture)
    table = picture.with_suffix(".csv")
    require_new(picture, table)

    from surgical_perception.perception.matcher import Matcher

    found = Matcher(weights=weights, device=device, working_px=working_px)(first, second, max_matches)
    rows = np.column_stack([found.points_a, found.points_b, found.scores])
    with whole_file(table) as partial:  # Both files or neither, as one alone would block the next run.
        np.savetxt(partial, rows, "%.3f", ",", header="x_a,y_a,x_b,y_b,score", comments="")
        write_image(picture, draw_matches(first, second, found.points_a, found.points_b))
    print(f"{len(rows)} matches: {picture}, {table}")
