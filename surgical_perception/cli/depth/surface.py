"""Fuses the tissue of an RGB-D data set into one coloured surface, with Open3D."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from surgical_perception.cli.depth import rgbd
from surgical_perception.cli.display import with_progress
from surgical_perception.errors import UserError
from surgical_perception.files import whole_file
from surgical_perception.sources.images import read_depth_png, read_image

# As multiples of the median depth, so that the memory is the same at any distance.
_VOXEL, _FARTHEST = 1 / 200, 3
_BLOCK_VOXELS, _TRUNCATION_VOXELS = 8, 4.0
_MAX_BLOCKS = 200_000  # 2 GB
_MARGIN = 0.004  # of the width: beside an instrument or a hole, depth and colour are mixed with theirs
_STEEPEST = 4  # 76 degrees. Stereo smears a cliff into a slope that is not there.
_LEAST_VIEWS = 3


class _View(NamedTuple):
    colour: Path
    depth: Path
    world_to_camera: np.ndarray


def import_open3d() -> Any:
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise UserError(
            f"fusing needs Open3D ({error}); install the extra with pip install '.[fuse]'"
        ) from error
    return open3d


def fuse_surface(folder: Path, out: Path, voxel_m: float | None = None) -> str:
    """Returns a line on what it wrote."""
    o3d = import_open3d()
    views, matrix, shape = _read_data_set(folder)
    some_depths = np.array(
        [_tissue(view, shape, matrix)[::8, ::8] for view in views[:: 1 + len(views) // 20]]
    )
    if not some_depths.any():
        raise UserError(f"the frames in {folder} hold no tissue depth; look at the preview beside it")
    median_m = float(np.median(some_depths[some_depths > 0]))
    voxel_m = voxel_m or _VOXEL * median_m
    grid = o3d.t.geometry.VoxelBlockGrid(
        ("tsdf", "weight", "color"), (o3d.core.float32,) * 3, (1, 1, 3), voxel_m, _BLOCK_VOXELS, 2000
    )

    from_corner = matrix + np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])  # Open3D rounds pixels down.

    def depths(description: str) -> Iterator[tuple[_View, Any, tuple[Any, ...]]]:
        for view in with_progress(views, description, len(views)):
            depth = _tissue(view, shape, matrix)
            if not depth[::4, ::4].any():  # Open3D refuses a view with none.
                continue
            camera = o3d.core.Tensor(from_corner), o3d.core.Tensor(view.world_to_camera)
            yield view, o3d.t.geometry.Image(depth), (*camera, 1.0, _FARTHEST * median_m, _TRUNCATION_VOXELS)

    # Every view votes on all blocks, so what only some views had in front of the tissue is carved away.
    for _, depth, how in depths("Finding the surface"):
        grid.hashmap().activate(grid.compute_unique_block_coordinates(depth, *how))
        if grid.hashmap().size() > _MAX_BLOCKS:
            raise UserError(
                f"the surface is too large for voxels of {1000 * voxel_m:.2g} mm; raise --voxel-mm"
            )
    blocks = grid.hashmap().key_tensor()[grid.hashmap().active_buf_indices().to(o3d.core.int64)]
    for view, depth, how in depths("Fusing"):
        grid.integrate(blocks, depth, o3d.t.geometry.Image(read_image(view.colour) / np.float32(255)), *how)

    mesh = grid.extract_triangle_mesh(min(_LEAST_VIEWS, len(views)) - 0.5).to_legacy()
    mesh.vertex_colors = o3d.utility.Vector3dVector(np.clip(mesh.vertex_colors, 0, 1))  # or it warns
    with whole_file(out) as partial:
        partial.touch()  # Open3D would not say why it cannot.
        if not o3d.io.write_triangle_mesh(str(partial), mesh):
            raise OSError("Open3D did not write it")
    return f"Surface of {len(views)} frames, in voxels of {1000 * voxel_m:.2f} mm: {out}"


def _read_data_set(folder: Path) -> tuple[list[_View], np.ndarray, tuple[int, int]]:
    """The views that have a pose, the camera's matrix, and the images' shape."""
    if not (folder / rgbd.TRAJECTORY).is_file():
        raise UserError(
            f"{folder} has no {rgbd.TRAJECTORY}; give the {rgbd.FOLDER} folder that `depth` wrote for a "
            "calibrated stereo source, in which some frame has a pose"
        )
    rotation = import_open3d().geometry.get_rotation_matrix_from_quaternion
    try:
        camera = json.loads((folder / rgbd.CAMERA).read_text("utf-8-sig"))
        matrix = np.array(camera["intrinsic_matrix"], float).reshape(3, 3).T.copy()
        shape = camera["height"], camera["width"]
        files = {
            stamp: (folder / rgb, folder / depth)
            for stamp, (rgb, _, depth) in _rows(folder / rgbd.ASSOCIATIONS)
        }
        views = []
        for stamp, numbers in _rows(folder / rgbd.TRAJECTORY):
            x, y, z, qx, qy, qz, qw = np.asarray_chkfinite(numbers, float)
            pose = np.eye(4)
            pose[:3, :3], pose[:3, 3] = rotation([qw, qx, qy, qz]), (x, y, z)
            views.append(_View(*files[stamp], np.linalg.inv(pose)))
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"the lists or {rgbd.CAMERA} in {folder} are damaged, or a pose has no frame's stamp "
            f"({error}); run `depth` again"
        ) from error
    return views, matrix, shape


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    for line in path.read_text("utf-8-sig").splitlines():
        if words := line.partition("#")[0].split():
            yield f"{float(words[0]):.6f}", words[1:]


def _tissue(view: _View, shape: tuple[int, int], matrix: np.ndarray) -> np.ndarray:
    """Metres, and 0 where unknown or unsure."""
    depth = np.nan_to_num(read_depth_png(view.depth, 1 / rgbd.STEPS_PER_M, shape))
    reach_px = max(1, round(_MARGIN * shape[1]))
    box = np.ones((1 + 2 * reach_px,) * 2, np.uint8)
    nearest, farthest = cv2.erode(depth, box), cv2.dilate(depth, box)
    box_side_m = nearest * np.float32(2 * reach_px / matrix[0, 0])  # 0 if the box holds a hole
    return depth * (farthest - nearest < _STEEPEST * box_side_m)
