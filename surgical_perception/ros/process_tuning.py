"""Settings for a process that moves large images, to be made before ROS, OpenCV and torch load."""

import os
import shutil
import sys
from pathlib import Path

from surgical_perception.camera.limits import MAX_SIDE_PX
from surgical_perception.resources import share_path
from surgical_perception.runtime.memory import reuse_freed_memory
from surgical_perception.runtime.threads import spin_briefly

_MB = 2**20
_SHARED_MEMORY_NEEDED_MB = 512  # a 128 MB segment for each of the processes that may start at once
_LAB_TRANSPORT_VARIABLES = (
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_BUILTIN_TRANSPORTS",
)


def tune_process() -> str | None:
    """Returns a warning if large images will be slow."""
    reuse_freed_memory()
    # A frame takes the interpreter's lock many times, and would wait 5 ms for the compiler each time.
    sys.setswitchinterval(0.0002)
    spin_briefly()
    # A small JPEG or PNG can claim to be gigabytes large.
    os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_SIDE_PX**2))
    # The nodes report broken frames themselves, throttled.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    return use_large_image_profile()


def use_large_image_profile() -> str | None:
    lab_chose_transport = (
        any(os.environ.get(name) for name in _LAB_TRANSPORT_VARIABLES)
        or Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()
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
    os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(share_path("config", "fastdds.xml"))
    return None
