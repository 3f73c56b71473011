import shutil
from types import SimpleNamespace
from xml.etree.ElementTree import canonicalize

import pytest

from surgical_perception.resources import share_path
from surgical_perception.ros import process_tuning

HUMBLE, JAZZY, KILTED = "3.3.17", "7.1.5", "9.1.2"
OLD, NEW = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"


@pytest.fixture
def environment(monkeypatch, tmp_path):
    monkeypatch.setattr(process_tuning, "os", SimpleNamespace(environ={}))
    monkeypatch.chdir(tmp_path)
    with_shared_memory(monkeypatch, 4096)
    return process_tuning.os.environ


def with_shared_memory(monkeypatch, megabytes):
    usage = shutil.disk_usage("/")._replace(free=megabytes * 2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


def with_rclpy(monkeypatch, version):
    monkeypatch.setattr(process_tuning.metadata, "version", {"rclpy": version}.get)


@pytest.mark.parametrize(
    ("rclpy", "variable", "file"),
    [(HUMBLE, OLD, "fastdds.xml"), (JAZZY, OLD, "fastdds.xml"), (KILTED, NEW, "fastdds3.xml")],
)
def test_each_ros_gets_the_profile_that_it_can_read(environment, monkeypatch, rclpy, variable, file):
    with_rclpy(monkeypatch, rclpy)
    assert process_tuning.use_large_image_profile() is None
    assert environment == {variable: str(share_path("config", file))}


def test_the_two_profiles_differ_only_in_the_renamed_tag():
    old, new = (canonicalize(from_file=share_path("config", f"fastdds{x}.xml")) for x in ("", "3"))
    assert new == old.replace("heartbeatPeriod", "heartbeat_period") != old


@pytest.mark.parametrize(
    ("rclpy", "lab"),
    [
        (JAZZY, {OLD: "lab.xml"}),
        (KILTED, {OLD: "lab.xml"}),
        (KILTED, {NEW: "lab.xml"}),
        (JAZZY, {"FASTDDS_BUILTIN_TRANSPORTS": "LARGE_DATA"}),
        (HUMBLE, {"ROS_LOCALHOST_ONLY": "1"}),
    ],
)
def test_the_dds_profile_never_overrides_the_labs(environment, monkeypatch, rclpy, lab):
    with_rclpy(monkeypatch, rclpy)
    environment.update(lab)
    assert process_tuning.use_large_image_profile() is None
    assert environment == lab


@pytest.mark.parametrize(
    ("rclpy", "name", "is_read"),
    [(JAZZY, "FASTRTPS", True), (JAZZY, "FASTDDS", False), (KILTED, "FASTDDS", True)],
)
def test_a_profile_in_the_working_folder_counts_if_ros_reads_it(
    environment, monkeypatch, tmp_path, rclpy, name, is_read
):
    with_rclpy(monkeypatch, rclpy)
    (tmp_path / f"DEFAULT_{name}_PROFILES.xml").touch()
    process_tuning.use_large_image_profile()
    assert list(environment) == ([] if is_read else [OLD])


def test_a_variable_that_ros_ignores_gets_a_warning_and_leaves_the_profile_on(environment, monkeypatch):
    with_rclpy(monkeypatch, JAZZY)
    environment[NEW] = "lab.xml"
    assert f"ignores {NEW}; name your profile in {OLD}" in process_tuning.use_large_image_profile()
    assert environment == {NEW: "lab.xml", OLD: str(share_path("config", "fastdds.xml"))}


def test_the_dds_profile_is_left_out_of_dockers_small_shared_memory(environment, monkeypatch):
    with_shared_memory(monkeypatch, 64)
    assert "--shm-size" in process_tuning.use_large_image_profile()
    assert not environment
