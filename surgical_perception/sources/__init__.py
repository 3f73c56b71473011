"""Everything that yields frames."""

import re
from pathlib import Path

from surgical_perception.errors import UserError
from surgical_perception.sources.folder import FolderSource
from surgical_perception.sources.frame import Frame, Source
from surgical_perception.sources.hamlyn import HamlynSource
from surgical_perception.sources.images import is_image_name
from surgical_perception.sources.scared import ScaredSource
from surgical_perception.sources.serv_ct import ServCtSource
from surgical_perception.sources.video import VideoSource

__all__ = ["Frame", "Source", "is_recording", "open_source"]


_BAG_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_DATA_SETS = (ScaredSource, HamlynSource, ServCtSource)
# Where a data set's sequences lie, from the folders above them.
_SEQUENCES = ("dataset_*/keyframe_*", "keyframe_*", "rectified[0-9][0-9]", "Experiment_[0-9]")


def open_source(source: str | Path, stereo: bool = False, truth: bool = False) -> Source:
    """A bag, a data set's sequence, a video, an image, a folder, or ("" or "rendered") the rendered scene.

    With `stereo`, every frame has a right view. With `truth`, frames have the true depth, if there is one.
    BAG:/TOPIC chooses among a bag's cameras.
    """
    if str(source) in ("", "rendered"):
        from surgical_perception.sources.rendered import RenderedSource  # needs torch, which is slow to load

        # Two eyes take twice as long to render, so they make a shorter swing.
        return RenderedSource(frame_count=16, stereo=True, reach=0.4) if stereo else RenderedSource()
    path, choice = Path(source).expanduser(), ""
    if not path.exists() and (chosen := re.fullmatch(r"(.+):(/[\w/,]*)", str(path))):
        path, choice = Path(chosen[1]), chosen[2]
    if not path.exists():
        raise UserError(f"the source {path} does not exist; give a bag, a video, a folder or 'rendered'")
    opened = _open_path(path, choice)
    if stereo and not opened.is_stereo:
        raise UserError(
            f"the source {path} has no right eye; give a folder with left/ and right/, "
            "or mode:=mono (--mode mono on the command line)"
        )
    opened.reads_truth = truth
    return opened


def _open_path(path: Path, choice: str) -> Source:
    if choice or _is_bag(path):
        from surgical_perception.sources.bag import BagSource  # its message types are slow to load

        return BagSource(path, choice)
    if not path.is_dir():
        return FolderSource(path) if is_image_name(path) else VideoSource(path)
    if data_set := _data_set_of(path):
        return data_set(path)
    if inner := sorted(folder for pattern in _SEQUENCES for folder in path.glob(pattern) if folder.is_dir()):
        raise UserError(f"{path} is a folder of sequences; give one of them, such as {inner[0]}")
    return FolderSource(path)


def is_recording(folder: Path) -> bool:
    """Whether it is a bag or a data set's sequence, whose files mean nothing one by one."""
    return _is_bag(folder) or _data_set_of(folder) is not None


def _data_set_of(folder: Path) -> type[ScaredSource | HamlynSource | ServCtSource] | None:
    return next((kind for kind in _DATA_SETS if any((folder / mark).exists() for mark in kind.MARKS)), None)


def _is_bag(path: Path) -> bool:
    if any(file.name.endswith(_BAG_SUFFIXES) for file in (path.iterdir() if path.is_dir() else [path])):
        return True
    file = path / "metadata.yaml"  # A folder of images may have one of its own.
    return file.is_file() and b"rosbag2_bagfile_information" in file.read_bytes()
