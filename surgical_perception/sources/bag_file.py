"""A rosbag2 bag's messages, with errors that name the bag and its repair."""

import shlex
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_typestore

from surgical_perception.errors import UserError

# These messages are the same in Humble and Jazzy. A bag's own definitions, which become code, are not used.
TYPES = get_typestore(Stores.ROS2_JAZZY)


class Record(NamedTuple):
    topic: str
    time_ns: int  # of its recording
    message: Any


def require_plain_path(path: Path) -> None:
    """rosbags puts the path into an SQLite URI as it is, where these would make it another file's."""
    if set("?#%") & set(str(path)):
        raise UserError(f"the path of an sqlite3 bag cannot hold ?, # or %, as {path} does; rename it")


class BagFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._files = sorted([*path.glob("*.mcap*"), *path.glob("*.db3*")]) if path.is_dir() else [path]
        if any(".db3" in file.suffixes for file in self._files):
            require_plain_path(path)
        if path.is_dir() and not (path / "metadata.yaml").exists():
            raise UserError(
                f"the bag {path} has no metadata.yaml, as when its recording is cut short; "
                f"repair it with: ros2 bag reindex {shlex.quote(str(path))}"
            )
        with self._naming_the_bag():
            self._reader = Reader(path)
            self._reader.open()
        self.close = weakref.finalize(self, self._reader.close)
        used = {name: topic for name, topic in self._reader.topics.items() if topic.msgcount}
        self.types = {name: topic.msgtype or "" for name, topic in used.items()}
        self.counts = {name: topic.msgcount for name, topic in used.items()}

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        connections = [connection for connection in self._reader.connections if connection.topic in topics]
        if not connections:  # to rosbags, none means all
            return
        with self._naming_the_bag():
            for connection, time_ns, content in self._reader.messages(connections):
                yield Record(connection.topic, time_ns, TYPES.deserialize_cdr(content, connection.msgtype))

    @contextmanager
    def _naming_the_bag(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(f"cannot read the bag {self.path}: {error}") from error
        except Exception as error:  # rosbags lets the errors of SQLite, zstd and its parsers through
            cause = " ".join(str(error).split()).rstrip(".")
            raise UserError(
                f"the bag {self.path} is cut short or damaged ({cause}); copy it again{self._repair()}"
            ) from error

    def _repair(self) -> str:
        """For the last file, which is the one that a recording leaves unfinished."""
        files = [file for file in self._files if file.suffix in (".mcap", ".db3")]
        if not files:
            return ""
        last = max(files, key=lambda file: (len(file.name), file.name))
        name = shlex.quote(str(last))
        if last.suffix == ".mcap":
            return f", or run `mcap recover {name} -o repaired.mcap` and give that file"
        return f", or run `sqlite3 {name} .recover | sqlite3 repaired.db3` and give that file"
