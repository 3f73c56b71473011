"""The Surgical-DINO paper's two benchmarks: which frames count, and what was published for them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from surgical_perception.errors import UserError
from surgical_perception.sources import Frame, open_source
from surgical_perception.sources.scared import ScaredSource

# Abs Rel, Sq Rel, RMSE, RMSE log and delta, from tables 1 and 2 of Cui et al. 2024.
PUBLISHED = {
    "SCARED": {
        "AF-SfMLearner": (0.059, 0.435, 4.925, 0.082, 0.974),
        "DINOv2, head only": (0.060, 0.459, 4.692, 0.081, 0.963),
        "Surgical-DINO SSL": (0.059, 0.427, 4.904, 0.081, 0.974),
        "Surgical-DINO": (0.053, 0.377, 4.296, 0.074, 0.975),
    },
    "Hamlyn": {
        "AF-SfMLearner": (0.168, 4.440, 13.870, 0.204, 0.770),
        "Surgical-DINO": (0.146, 3.216, 11.974, 0.178, 0.801),
    },
}
_LAST_UNCROPPED_HAMLYN = 13
_HAMLYN_COLUMNS = slice(180, 590)


def sequence_name(path: Path) -> str:
    """One name for a sequence wherever it is copied to, by which weights record what they have seen."""
    whole = path.resolve()
    if hamlyn := re.fullmatch(r"(?:hamlyn|rectified)0*(\d+)", whole.name, re.IGNORECASE):
        return f"Hamlyn {hamlyn[1]}"
    if re.fullmatch(r"dataset_\d+/keyframe_\d+", inner := f"{whole.parent.name}/{whole.name}"):
        return f"SCARED {inner}"
    return whole.name


def scared_split(root: Path, splits: Path | None, name: str) -> dict[Path, list[int]]:
    """AF-SfMLearner's list `name` (train, val or test): each keyframe folder's frames, counted from 0."""
    file = (splits or root) / f"{name}_files.txt"
    if not file.is_file():
        raise UserError(f"{file} is missing; give --splits, the folder with AF-SfMLearner's three lists")
    frames: dict[Path, list[int]] = {}
    for number, line in enumerate(file.read_text("utf-8-sig", errors="replace").splitlines(), start=1):
        fields = re.fullmatch(r"\s*dataset_?(\d+)/keyframe_?(\d+)\s+0*([1-9]\d*)\s+l\s*", line)
        if fields:
            dataset, keyframe, frame = map(int, fields.groups())
            # The lists count frames from 1, and also the keyframes that SCARED counts from 0.
            folder = root / f"dataset_{dataset}" / f"keyframe_{keyframe - (dataset >= 8)}"
            frames.setdefault(folder, []).append(frame - 1)
        elif line.strip():
            raise UserError(f"{file}, line {number}: {line[:60]!r} should be like 'dataset3/keyframe4 390 l'")
    if not frames:
        raise UserError(f"{file} lists no frames; copy it again")
    for folder in frames:
        if not folder.is_dir():
            raise UserError(
                f"{folder}, which {file.name} lists, is missing; give the folder that holds dataset_1"
            )
    return frames


def scared_frames(folder: Path, indices: list[int]) -> Iterator[Frame]:
    source = ScaredSource(folder)
    if not source.has_truth:
        raise UserError(
            f"{folder / 'data/scene_points.tar.gz'} is missing, so there is no truth; download it"
        )
    return source.select(indices)


def hamlyn_sequences(root: Path) -> list[Path]:
    folders = sorted(root.glob("rectified[0-9][0-9]"))
    if not folders:
        raise UserError(f"{root} has no rectifiedNN folders; give the folder that holds them")
    return folders


def hamlyn_frames(folder: Path) -> Iterator[Frame]:
    columns = _HAMLYN_COLUMNS if int(folder.name[-2:]) > _LAST_UNCROPPED_HAMLYN else slice(None)
    for frame in open_source(folder, truth=True):
        if frame.depth_m is None:
            raise UserError(f"{folder / 'depth01'} is missing, so there is no truth; download it")
        yield replace(
            frame, image=np.ascontiguousarray(frame.image[:, columns]), depth_m=frame.depth_m[:, columns]
        )
