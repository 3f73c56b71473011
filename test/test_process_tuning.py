import shutil
from types import SimpleNamespace

import pytest

from surgical_perception.resources import share_path
from surgical_perception.ros import process_tuning


@pytest.fixture
def environment(monkeypatch, tmp_path):
    monkeypatch.setattr(process_tuning, "os", SimpleNamespace(environ={}))
    monkeypatch.chdir(tmp_path)
    return process_tuning.os.environ


def with_shared_memory(monkeypatch, megabytes):
    usage = shutil.disk_usage("/")._replace(free=megabytes * 2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


@pytest.mark.parametrize(
    "lab",
    [
        {},
        {"FASTRTPS_DEFAULT_PROFILES_FILE": "lab.xml"},
        {"FASTDDS_DEFAULT_PROFILES_FILE": "lab.xml"},
        {"ROS_LOCALHOST_ONLY": "1"},
    ],
)
def test_the_dds_profile_never_overrides_the_labs(environment, monkeypatch, lab):
    with_shared_memory(monkeypatch, 4096)
    environment.update(lab)
    assert process_tuning.use_large_image_profile() is None
    assert environment == (
        lab or {"FASTRTPS_DEFAULT_PROFILES_FILE": str(share_path("config", "fastdds.xml"))}
    )


def test_the_dds_profile_is_left_out_of_dockers_small_shared_memory(environment, monkeypatch):
    with_shared_memory(monkeypatch, 64)
    assert "--shm-size" in process_tuning.use_large_image_profile()
    assert not environment
