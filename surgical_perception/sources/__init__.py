"""Everything that yields frames."""

import re
from pathlib import Path
from typing import Any

from surgical_perception.camera.options import CameraOptions, setting
from surgical_perception.camera.packing import apparent_packing, explain_packing
from surgical_perception.errors import UserError
from surgical_perception.sources.bag_paths import is_bag
from surgical_perception.sources.folder import open_files
from surgical_perception.sources.frame import Camera, Frame, Recording
from surgical_perception.sources.hamlyn import HamlynSource
from surgical_perception.sources.scared import ScaredSource
from surgical_perception.sources.serv_ct import ServCtSource
from surgical_perception.sources.source import Source

__all__ = ["Camera", "Frame", "Source", "explain_one_eye", "is_recording", "open_source"]

_DATA_SETS = (ScaredSource, HamlynSource, ServCtSource)
# Where a data set's sequences lie, from the folders above them.
_SEQUENCES = ("dataset_*/keyframe_*", "keyframe_*", "rectified[0-9][0-9]", "Experiment_[0-9]")


def open_source(source: str | Path, stereo: bool = False, truth: bool = False, **options: Any) -> Source:
    """A bag, a data set's sequence, a video, an image, a folder, or ("" or "rendered") the rendered scene.

    With `stereo`, every frame has a right view. With `truth`, frames have the true depth, if there is one.
    BAG:/TOPIC chooses among a bag's cameras. The `options` are those of `CameraOptions`.
    """
    camera_options = CameraOptions(**options)
    if str(source) in ("", "rendered"):
        from surgical_perception.sources.rendered import RenderedSource  # needs torch, which is slow to load

        # Two eyes take twice as long to render, so they make a shorter swing.
        scene = RenderedSource(frame_count=16, stereo=True, reach=0.4) if stereo else RenderedSource()
        return Source(scene, camera_options)
    if str(source).startswith("rendered:"):
        from surgical_perception.sources.rendered_operation import RenderedOperation

        return Source(RenderedOperation.named(str(source), stereo), camera_options)
    path, choice = Path(source).expanduser(), ""
    if not path.exists() and (chosen := re.fullmatch(r"(.+):(/[\w/,]*)", str(path))):
        path, choice = Path(chosen[1]), chosen[2]
    if not path.exists():
        raise UserError(f"the source {path} does not exist; give a bag, a video, a folder or 'rendered'")
    recording = _open_path(path, choice)
    recording.reads_truth = truth
    opened = Source(recording, camera_options)
    if stereo and not opened.is_stereo:
        raise UserError(f"the source {path} has no right eye: {explain_one_eye(opened.first)}")
    return opened


def explain_one_eye(frame: Frame) -> str:
    """For a frame with one eye, where two are needed."""
    if (looks := apparent_packing(frame.image)) != "none":
        return explain_packing(looks)
    return f"give both eyes, or {setting('mode', 'mono')}"


def _open_path(path: Path, choice: str) -> Recording:
    if choice or is_bag(path):
        from surgical_perception.sources.bag import BagSource  # its message types are slow to load

        return BagSource(path, choice)
    if data_set := _data_set_of(path):
        return data_set(path)
    if inner := sorted(folder for pattern in _SEQUENCES for folder in path.glob(pattern) if folder.is_dir()):
        raise UserError(f"{path} is a folder of sequences; give one of them, such as {inner[0]}")
    return open_files(path)


def is_recording(folder: Path) -> bool:
    """Whether it is a bag or a data set's sequence, whose files mean nothing one by one."""
    return is_bag(folder) or _data_set_of(folder) is not None


def _data_set_of(folder: Path) -> type[ScaredSource | HamlynSource | ServCtSource] | None:
    return next((kind for kind in _DATA_SETS if kind.lies_in(folder)), None)
