"""One camera's frames in the layout of the TUM RGB-D benchmark, which Open3D and SLAM systems read."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.cli.depth.journal import Entry
from surgical_perception.files import whole_file
from surgical_perception.messages.fields import pose_fields

STEPS_PER_M = 5000  # Readers of TUM's layout assume it.
FOLDER, CAMERA, SURFACE = "rgbd", "camera.json", "surface.ply"
ASSOCIATIONS, TRAJECTORY = "associations.txt", "trajectory.txt"
_LISTS = ("rgb.txt", "depth.txt", "names.txt", ASSOCIATIONS, TRAJECTORY)
OWN_FILES = ("rgb/*.png", "depth/*.png", CAMERA, SURFACE, *_LISTS)


def folder_name(part: int) -> str:
    return FOLDER if part == 1 else f"{FOLDER}_{part}"


def image_names(index: int) -> tuple[str, str]:
    """Colour and depth. A frame's own name may hold a space, which would end it in the lists."""
    return f"rgb/{index:06d}.png", f"depth/{index:06d}.png"


def tissue_steps(depth_m: np.ndarray, instruments: np.ndarray | None) -> np.ndarray:
    """uint16, with 0 where the depth is unknown, out of range, or an instrument's."""
    steps = np.rint(depth_m * np.float32(STEPS_PER_M))
    usable = (steps > 0) & (steps < 2**16)
    return np.where(usable if instruments is None else usable & ~instruments, steps, 0).astype(np.uint16)


def camera_json(camera: Calibration | StereoCalibration) -> bytes:
    """Open3D reads the first three keys."""
    eye = camera.left if isinstance(camera, StereoCalibration) else camera
    matrix = eye.P[:, :3]
    (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
    fields = {
        "width": eye.width,
        "height": eye.height,
        "intrinsic_matrix": matrix.ravel("F").tolist(),
        **{"fx": fx, "fy": fy, "cx": cx, "cy": cy},
        "depth_scale": STEPS_PER_M,
        "baseline_m": camera.baseline_m if isinstance(camera, StereoCalibration) else None,
        "raw_to_rectified": eye.raw_to_rectified.tolist(),
    }
    return json.dumps(fields, indent=2).encode()


def write_lists(folder: Path, entries: Iterable[Entry]) -> None:
    """A list with no line is left out."""
    with ExitStack() as stack:
        files = {}
        for entry in entries:
            for name, line in _lines(folder, entry).items():
                if name not in files:
                    partial = stack.enter_context(whole_file(folder / name))
                    files[name] = stack.enter_context(partial.open("w", errors="surrogateescape"))
                print(f"{entry.time_s:.6f} {line}", file=files[name])


def summary(folder: Path) -> str:
    frames, depths, poses = (
        path.read_bytes().count(b"\n") if path.exists() else 0
        for path in (folder / "rgb.txt", folder / "depth.txt", folder / TRAJECTORY)
    )
    return f"images: {frames}, with metres: {depths}, with a pose: {poses}"


def _lines(folder: Path, entry: Entry) -> dict[str, str]:
    """Each list's line, after the stamp."""
    colour, depth = image_names(entry.index)
    lines: dict[str, str] = {}
    if f"{folder.name}/{colour}" in entry.sizes:
        lines |= {"rgb.txt": colour, "names.txt": entry.name}
    if f"{folder.name}/{depth}" in entry.sizes:
        lines |= {"depth.txt": depth, ASSOCIATIONS: f"{colour} {entry.time_s:.6f} {depth}"}
        if entry.pose:
            position, quaternion = pose_fields(np.array(entry.pose))
            lines[TRAJECTORY] = " ".join(f"{x:.9f}" for x in (*position.values(), *quaternion.values()))
    return lines
