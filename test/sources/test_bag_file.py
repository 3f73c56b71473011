"""Bags in every container, sound and damaged."""

import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pytest
import yaml
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from surgical_perception import UserError
from surgical_perception.sources.bag_file import BagFile
from surgical_perception.sources.bag_paths import is_bag
from surgical_perception.sources.bag_storage import TYPES
from surgical_perception.sources.image_decoding import rgb_from_message

TEXT, INFO = "std_msgs/msg/String", "sensor_msgs/msg/CameraInfo"
WORDS = [np.random.default_rng(index).bytes(10_000).hex() for index in range(30)]
STORAGES = ["MCAP", "SQLITE3"]


def record(path, storage, compression="NONE"):
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/words", TEXT, typestore=TYPES)
        for index, word in enumerate(WORDS):
            writer.write(connection, index + 1, TYPES.serialize_cdr(TYPES.types[TEXT](word), TEXT))
    return next(path.glob(f"{path.name}.*"))


def record_ros1(path, compression=None):
    store = get_typestore(Stores.ROS1_NOETIC)
    make = store.types
    header = make["std_msgs/msg/Header"](7, make["builtin_interfaces/msg/Time"](5, 6), "scope")
    roi = make["sensor_msgs/msg/RegionOfInterest"](1, 2, 3, 4, False)
    matrices = (np.arange(size, dtype=float) for size in (5, 9, 9, 12))
    info = make[INFO](header, 32, 48, "plumb_bob", *matrices, 2, 2, roi)
    writer = rosbag1.Writer(path)
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    with writer:
        # Its definition would not parse, so it cannot have been used.
        connection = writer.add_connection("rig/camera_info", INFO, msgdef="} nonsense", md5sum="0")
        writer.write(connection, 99, store.serialize_ros1(info, INFO))
    return path


def words(path):
    assert is_bag(path)
    bag = BagFile(path)
    assert bag.types == {"/words": TEXT}
    found = [record.message.data for record in bag.records(["/words"])]
    assert bag.counts == {"/words": len(found)}
    return found


@pytest.mark.parametrize("compression", [None, "BZ2", "LZ4"])
def test_a_ros1_bag_gives_ros2_fields(tmp_path, compression):
    bag = BagFile(record_ros1(tmp_path / "a.bag", compression))
    assert is_bag(bag.path) and (bag.types, bag.counts) == (
        {"/rig/camera_info": INFO},
        {"/rig/camera_info": 1},
    )
    ((_, time_ns, info),) = bag.records(bag.types)
    assert (time_ns, info.header.stamp.nanosec, info.header.frame_id, info.roi.width) == (99, 6, "scope", 4)
    assert [list(getattr(info, name)) for name in "dkrp"] == [list(range(size)) for size in (5, 9, 9, 12)]


def test_a_recorded_ros1_bag_gives_two_eyes(data):
    bag = BagFile(data.parent / "inputs/ros1_bag/scope.bag")
    shapes = {record.topic: rgb_from_message(record.message).shape for record in bag.records(bag.types)}
    assert list(shapes.values()) == [(256, 320, 3)] * 2


def test_an_unindexed_ros1_bag_names_its_repair(tmp_path):
    file = record_ros1(tmp_path / "a.bag.active")
    file.write_bytes(re.sub(b"(?s)index_pos=.{8}", b"index_pos=" + bytes(8), file.read_bytes()))
    with pytest.raises(UserError, match=f"not indexed.*rosbag reindex {file}"):
        BagFile(file)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("compression", ["NONE", "FILE", "MESSAGE"])
def test_a_bag_opens_by_its_folder_its_metadata_or_its_file(tmp_path, storage, compression):
    file = record(tmp_path / "bag", storage, compression)
    folder = file.parent.rename(tmp_path / "50% #1?")
    assert words(folder) == words(folder / "metadata.yaml") == words(folder / file.name) == WORDS


@pytest.mark.parametrize("storage", STORAGES)
def test_a_definition_of_unknown_encoding_is_no_damage(tmp_path, storage):
    file = record(tmp_path / "bag", storage)
    if storage == "MCAP":
        file.write_bytes(file.read_bytes().replace(b"ros2msg", b"unknown"))
    else:
        with closing(sqlite3.connect(file)) as base, base:
            base.execute("UPDATE message_definitions SET encoding = 'unknown'")
    assert words(file.parent) == WORDS


@pytest.mark.parametrize("storage", STORAGES)
def test_edited_qos_changes_nothing(tmp_path, storage):
    metadata = record(tmp_path / "bag", storage).with_name("metadata.yaml")
    content, never = yaml.safe_load(metadata.read_text()), {"sec": 0, "nsec": 0}
    qos = {"reliability": "reliable", "depth": 1, "avoid_ros_namespace_conventions": False}
    qos |= dict.fromkeys(("deadline", "lifespan", "liveliness_lease_duration"), never)
    (topic,) = content["rosbag2_bagfile_information"]["topics_with_message_count"]
    topic["topic_metadata"]["offered_qos_profiles"] = [qos]
    metadata.write_text(yaml.safe_dump(content))
    assert words(metadata.parent) == WORDS


def test_a_compressed_recording_needs_no_metadata(tmp_path):
    packed = record(tmp_path / "bag", "MCAP", "FILE")
    packed.with_name("metadata.yaml").unlink()
    # The recorder was stopped while it compressed its second file.
    record(tmp_path / "other", "MCAP").rename(packed.with_name("bag_1.mcap"))
    packed.with_name("bag_1.mcap.zstd").write_bytes(packed.read_bytes()[:99])
    assert words(packed.rename(packed.with_name("bag_0.mcap.zstd")).parent) == WORDS * 2


def test_the_repair_of_a_compressed_bag_unpacks_what_is_left(tmp_path):
    file = record(tmp_path / "my bag", "SQLITE3", "FILE")
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    with pytest.raises(UserError, match="cut short") as caught:
        BagFile(file.parent)
    unpack, recover = str(caught.value).split("`")[1].split("; ")
    assert recover == "sqlite3 unpacked.db3 .recover | sqlite3 repaired.db3"
    if not shutil.which("zstd"):
        pytest.skip("needs the zstd program")
    subprocess.run(unpack, shell=True, cwd=tmp_path, capture_output=True)
    assert (tmp_path / "unpacked.db3").read_bytes().count(WORDS[9][-99:].encode()) == 1


def test_nested_aliases_are_refused(tmp_path):
    metadata = record(tmp_path / "bag", "MCAP").with_name("metadata.yaml")
    levels = [f"a{level + 1}: &a{level + 1} {{<<: [{f'*a{level}, ' * 9}]}}" for level in range(12)]
    metadata.write_text("\n".join([metadata.read_text(), "a0: &a0 {x: 1}", *levels]))
    with pytest.raises(UserError, match=r"metadata\.yaml: its aliases"):
        BagFile(metadata.parent)
