"""A ROS 2 or ROS 1 bag's messages, with errors that name the bag and its repair."""

import errno
import shlex
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from surgical_perception.errors import UserError
from surgical_perception.sources.bag_paths import METADATA, is_ros1_bag, storage_files
from surgical_perception.sources.bag_storage import TYPES, Storage, open_storage
from surgical_perception.yaml_text import read_yaml


class Record(NamedTuple):
    topic: str
    time_ns: int  # of its recording
    message: Any  # with ROS 2's field names


class BagFile:
    """Topics are as the files of messages state them, since metadata.yaml is often edited by hand."""

    def __init__(self, path: Path) -> None:
        self.path = path.parent if path.name == METADATA else path
        stack = ExitStack()
        self.close = weakref.finalize(self, stack.close)
        self._storages: dict[Path, Storage] = {}
        for file in _files_of(self.path) if self.path.is_dir() else [path]:
            with self._naming_the_bag(file):
                self._storages[file] = open_storage(file, stack)
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        channels = (channel for storage in self._storages.values() for channel in storage.channels.values())
        for topic, kind, count in sorted(channels):
            if count:
                # A topic that carried several types has none.
                self.types[topic] = kind if self.types.get(topic, kind) == kind else ""
                self.counts[topic] += count

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        for file, storage in self._storages.items():
            chosen = {key: channel for key, channel in storage.channels.items() if channel.topic in topics}
            if not chosen:  # to rosbags, none means all
                continue
            with self._naming_the_bag(file):
                for key, time_ns, content in storage.messages(chosen):
                    yield Record(chosen[key].topic, time_ns, TYPES.deserialize_cdr(content, chosen[key].kind))

    @contextmanager
    def _naming_the_bag(self, file: Path) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The errors of SQLite, zstd, bz2 and the parsers have no common base.
            number = getattr(error, "errno", None)
            if number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise UserError(
                    f"no room to unpack {file}; set TMPDIR to a folder with more space"
                ) from error
            if number:
                raise UserError(f"cannot read the bag {self.path}: {error}") from error
            cause = " ".join(str(error).split()).rstrip(".")
            raise UserError(
                f"the bag {self.path} is cut short or damaged ({cause}); copy it again, or {_repair(file)}"
            ) from error


def _files_of(folder: Path) -> list[Path]:
    metadata = folder / METADATA
    if not metadata.exists():
        return _unlisted_files(folder)
    try:
        names = read_yaml(metadata)["rosbag2_bagfile_information"]["relative_file_paths"]
        files = [folder / Path(name).name for name in names]
    except (OSError, UserError) as error:
        raise UserError(f"cannot read {metadata}: {error}; or give one of the bag's files") from error
    except (KeyError, TypeError) as error:
        raise UserError(f"{metadata} lists no relative_file_paths; give one of the bag's files") from error
    if missing := [file.name for file in files if not file.is_file()]:
        raise UserError(f"the bag {folder} is missing {', '.join(missing)}; copy it again")
    return files


def _unlisted_files(folder: Path) -> list[Path]:
    files = storage_files(folder)
    if not any(file.suffix == ".zstd" for file in files):
        raise UserError(
            f"the bag {folder} has no metadata.yaml, as when its recording is cut short; "
            f"give one of its files, or repair it with: ros2 bag reindex {shlex.quote(str(folder))}"
        )
    # `reindex` skips compressed files, so they are read as they are. One beside its original is unfinished.
    return [file for file in files if file.with_suffix("") not in files]


def _repair(file: Path) -> str:
    name = shlex.quote(str(file))
    if is_ros1_bag(file):
        return f"run `rosbag reindex {name}` under ROS 1"
    unpack = ""
    if file.suffix == ".zstd":  # Without -c, zstd removes what it has unpacked when it meets the damage.
        file = Path(f"unpacked{Path(file.stem).suffix}")
        unpack, name = f"zstd -dc {name} > {file}; ", str(file)
    if file.suffix == ".mcap":
        return f"run `{unpack}mcap recover {name} -o repaired.mcap` and give that file"
    return f"run `{unpack}sqlite3 {name} .recover | sqlite3 repaired.db3` and give that file"
