"""Which paths are bags. Importing this loads nothing, whereas a bag's message types are slow to load."""

from pathlib import Path

METADATA = "metadata.yaml"
_ROS2_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_ROS1_SUFFIXES = (".bag", ".bag.active")  # The second is an unfinished recording's.


def is_bag(path: Path) -> bool:
    """A ROS 2 bag's folder, one of its files or its metadata.yaml, or a ROS 1 bag."""
    if path.is_dir():
        return bool(storage_files(path)) or _is_metadata(path / METADATA)
    return path.name.endswith(_ROS2_SUFFIXES) or is_ros1_bag(path) or _is_metadata(path)


def is_ros1_bag(path: Path) -> bool:
    return path.name.endswith(_ROS1_SUFFIXES) and not path.is_dir()


def storage_files(folder: Path) -> list[Path]:
    """A ROS 2 bag's files of messages, in the order of their recording: _2 before _10."""
    files = (file for file in folder.iterdir() if file.name.endswith(_ROS2_SUFFIXES))
    return sorted(files, key=lambda file: (len(file.name), file.name))


def _is_metadata(file: Path) -> bool:
    # A folder of images may have a metadata.yaml of its own.
    return file.name == METADATA and file.is_file() and b"rosbag2_bagfile_information" in file.read_bytes()
