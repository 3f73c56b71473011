"""One file of a bag, in each format. A bag's own message definitions are never read, let alone run."""

import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple, Protocol

from rosbags import rosbag1
from rosbags.rosbag2.storage_mcap import McapReader, Schema
from rosbags.typesys import Stores, get_typestore

from surgical_perception.sources.bag_paths import is_ros1_bag

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# The messages that we read have these fields in Humble and Jazzy, and the same layout in ROS 1.
TYPES = get_typestore(Stores.ROS2_JAZZY)
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # CDR starts with a zero.


class Channel(NamedTuple):
    topic: str
    kind: str
    message_count: int


class Storage(Protocol):
    channels: dict[int, Channel]

    def messages(self, ids: Collection[int]) -> Iterator[tuple[int, int, bytes | memoryview]]:
        """The channel's id, the time of recording in nanoseconds and the CDR, in the order of time."""


def open_storage(file: Path, stack: ExitStack) -> Storage:
    """It is open until `stack` closes."""
    if file.suffix == ".zstd":
        unpacked = Path(stack.enter_context(tempfile.TemporaryDirectory()), file.stem)
        with zstd.open(file) as packed, unpacked.open("wb") as out:
            shutil.copyfileobj(packed, out)
        file = unpacked
    if is_ros1_bag(file):
        return _Ros1(file, stack)
    return _Sqlite(file, stack) if file.suffix == ".db3" else _Mcap(file, stack)


def _unpacked(content: bytes) -> bytes:
    """Only metadata.yaml says that a bag is compressed by message, and a lone file comes without it."""
    return zstd.decompress(content) if content[:4] == _ZSTD_MAGIC else content


class _Sqlite:
    """rosbags refuses a file in which any topic's definition has the encoding `unknown`."""

    def __init__(self, file: Path, stack: ExitStack) -> None:
        address = f"{file.absolute().as_uri()}?mode=ro&immutable=1"
        self._base = stack.enter_context(closing(sqlite3.connect(address, uri=True, check_same_thread=False)))
        counts = dict(self._base.execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
        topics = self._base.execute("SELECT id, name, type FROM topics")
        self.channels = {key: Channel(topic, kind, counts.get(key, 0)) for key, topic, kind in topics}

    def messages(self, ids: Collection[int]) -> Iterator[tuple[int, int, bytes]]:
        slots = ",".join("?" * len(ids))
        query = (
            f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({slots}) ORDER BY timestamp"
        )
        for key, time_ns, content in self._base.execute(query, list(ids)):
            yield key, time_ns, _unpacked(content)


class _NamesOnly(dict[int, Schema]):
    """Schemas without their definitions, since rosbags refuses the encoding `unknown` that rosbag2 writes."""

    def __setitem__(self, key: int, schema: Schema) -> None:
        super().__setitem__(key, schema._replace(encoding="", data=""))


class _Mcap:
    def __init__(self, file: Path, stack: ExitStack) -> None:
        self._reader = reader = McapReader(file)
        reader.schemas = _NamesOnly()
        reader.open()
        stack.callback(reader.close)
        self.channels = {c.id: Channel(c.topic, c.msgtype, c.msgcount) for c in reader.connections}

    def messages(self, ids: Collection[int]) -> Iterator[tuple[int, int, bytes]]:
        chosen = [connection for connection in self._reader.connections if connection.id in ids]
        for connection, time_ns, content in self._reader.messages(chosen):
            yield connection.id, time_ns, _unpacked(content)


class _Ros1:
    def __init__(self, file: Path, stack: ExitStack) -> None:
        self._reader = reader = stack.enter_context(rosbag1.Reader(file))
        # ROS 1 records a topic as it was typed, with or without its first slash.
        self.channels = {
            c.id: Channel(f"/{c.topic.lstrip('/')}", c.msgtype, c.msgcount) for c in reader.connections
        }

    def messages(self, ids: Collection[int]) -> Iterator[tuple[int, int, memoryview]]:
        chosen = [connection for connection in self._reader.connections if connection.id in ids]
        for connection, time_ns, content in self._reader.messages(chosen):
            yield connection.id, time_ns, TYPES.ros1_to_cdr(content, connection.msgtype)
