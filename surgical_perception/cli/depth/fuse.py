"""`surgical-perception fuse`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surgical_perception.cli.bounds import bounded
from surgical_perception.errors import UserError, require_new


def fuse(
    data_set: Annotated[Path, Argument(help="The folder that `depth` wrote, or an rgbd folder in it.")],
    out: Annotated[Path | None, Option(help="A new .ply file.", show_default="rgbd/surface.ply")] = None,
    voxel_mm: Annotated[float | None, bounded(0.05, 10, "The finest detail.", "1/200 of the depth")] = None,
) -> None:
    """Fuse the tissue of a data set into one coloured surface, without the instruments.

    Example: surgical-perception fuse operation_depth
    """
    from surgical_perception.cli.depth import rgbd
    from surgical_perception.cli.depth.surface import fuse_surface

    folder = data_set / rgbd.FOLDER if (data_set / rgbd.FOLDER).is_dir() else data_set
    out = out or folder / rgbd.SURFACE
    if out.suffix.lower() != ".ply":
        raise UserError(f"cannot write {out}: its name must end in .ply")
    require_new(out)
    print(fuse_surface(folder, out, voxel_mm and voxel_mm / 1000))
