"""Settings for a process that moves large images. Importing this loads no ROS, OpenCV or torch."""

import os
import shutil
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from surgical_perception.camera.limits import MAX_SIDE_PX
from surgical_perception.resources import share_path
from surgical_perception.runtime.memory import reuse_freed_memory, share_one_heap
from surgical_perception.runtime.threads import spin_briefly

_MB = 2**20
_SHARED_MEMORY_NEEDED_MB = 512  # a 128 MB segment for each of the processes that may start at once
_KILTED_RCLPY = 9  # the first ROS on Fast DDS 3


@dataclass(frozen=True)
class _FastDds:
    """What differs between its major versions. One tag of the other version makes it reject a profile."""

    our_profile: str
    profile_variable: str
    working_folder_profile: str


_FAST_DDS_2 = _FastDds("fastdds.xml", "FASTRTPS_DEFAULT_PROFILES_FILE", "DEFAULT_FASTRTPS_PROFILES.xml")
_FAST_DDS_3 = _FastDds("fastdds3.xml", "FASTDDS_DEFAULT_PROFILES_FILE", "DEFAULT_FASTDDS_PROFILES.xml")


def tune_process() -> str | None:
    """Call it before ROS, OpenCV and torch load.

    Returns a warning if large images will be slow, or if ROS ignores the lab's profile.
    """
    reuse_freed_memory()
    share_one_heap()
    # A frame takes the interpreter's lock many times, and would wait 5 ms for the compiler each time.
    sys.setswitchinterval(0.0002)
    spin_briefly()
    # A small JPEG or PNG can claim to be gigabytes large.
    os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_SIDE_PX**2))
    # The nodes report broken frames themselves, throttled.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    return use_large_image_profile()


def use_large_image_profile() -> str | None:
    dds = _installed_fast_dds()
    # Kilted still honours the older variable.
    variables = (dds.profile_variable, _FAST_DDS_2.profile_variable, "FASTDDS_BUILTIN_TRANSPORTS")
    lab_chose_transport = (
        any(os.environ.get(name) for name in variables)
        or Path(dds.working_folder_profile).exists()
        # Humble confines its own UDP transport to loopback, but would leave the profile's open.
        or os.environ.get("ROS_LOCALHOST_ONLY") == "1"
    )
    if lab_chose_transport:
        return None
    free_mb = shutil.disk_usage("/dev/shm").free // _MB
    if free_mb < _SHARED_MEMORY_NEEDED_MB:
        return (
            f"/dev/shm has {free_mb} MB free, and fast transport of large images needs "
            f"{_SHARED_MEMORY_NEEDED_MB}; under Docker, give --shm-size=1g"
        )
    os.environ[dds.profile_variable] = str(share_path("config", dds.our_profile))
    if dds is _FAST_DDS_2 and os.environ.get(_FAST_DDS_3.profile_variable):
        return (
            f"before Kilted, ROS ignores {_FAST_DDS_3.profile_variable}; "
            f"name your profile in {dds.profile_variable}"
        )
    return None


def _installed_fast_dds() -> _FastDds:
    """By rclpy's version, since importing it must wait and a pip install sets no ROS_DISTRO."""
    try:
        major = int(metadata.version("rclpy").partition(".")[0])
    except metadata.PackageNotFoundError:
        return _FAST_DDS_2
    return _FAST_DDS_3 if major >= _KILTED_RCLPY else _FAST_DDS_2
