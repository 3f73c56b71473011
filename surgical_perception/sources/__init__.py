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

__all__ = ["Frame", "Source", "open_source"]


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
    is_storage = (file.name.endswith(_BAG_SUFFIXES) for file in (path.iterdir() if path.is_dir() else [path]))
    if choice or any(is_storage) or _has_bag_metadata(path):
        from surgical_perception.sources.bag import BagSource  # its message types are slow to load

        return BagSource(path, choice)
    if not path.is_dir():
        return FolderSource(path) if is_image_name(path) else VideoSource(path)
    for data_set in _DATA_SETS:
        if any((path / mark).exists() for mark in data_set.MARKS):
            return data_set(path)
    if inner := sorted(folder for pattern in _SEQUENCES for folder in path.glob(pattern) if folder.is_dir()):
        raise UserError(f"{path} is a folder of sequences; give one of them, such as {inner[0]}")
    return FolderSource(path)


def _has_bag_metadata(path: Path) -> bool:
    """A folder of images may have a metadata.yaml of its own."""
    file = path / "metadata.yaml"
    return file.is_file() and b"rosbag2_bagfile_information" in file.read_bytes()
