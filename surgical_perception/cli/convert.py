"""`surgical-perception convert`."""

import signal
import sys
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from surgical_perception.cli.options import SourceName, with_camera_options
from surgical_perception.errors import UserError


class Storage(str, Enum):
    sqlite3 = "sqlite3"
    mcap = "mcap"


@with_camera_options
def convert(
    camera_options: dict[str, Any],
    source: SourceName,
    out: Annotated[Path, Argument(help="The bag's folder, which must not exist.")],
    storage: Annotated[Storage, Option(help="Humble plays mcap only with a plugin.")] = Storage.sqlite3,
    camera: Annotated[str, Option(help="The topics' namespace.")] = "/endoscope",
    truth: Annotated[bool, Option(help="Write the true depth, where the source has it.")] = True,
) -> None:
    """Write a ROS 2 bag with the source's images, calibration, and true depth and pose.

    Example: surgical-perception convert SCARED/dataset_1/keyframe_1 keyframe_1_bag
    """
    from dataclasses import replace

    from surgical_perception.cli.display import with_progress
    from surgical_perception.sources import open_source
    from surgical_perception.sources.bag_writer import new_bag

    # These would otherwise end the process at once, and leave gigabytes in a hidden folder.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:  # nohup ignores SIGHUP
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    is_rendered = source.partition(":")[0] == "rendered"  # Only a rendered scene must be asked for two eyes.
    frames = open_source(source, stereo=is_rendered, truth=truth, **camera_options)
    if frames.camera.problem and camera_options["calibration"]:
        raise UserError(frames.camera.problem)
    if frames.camera.problem:
        print(f"warning: {frames.camera.problem}", file=sys.stderr)
    with new_bag(out.expanduser(), frames.is_stereo, storage.value, camera) as bag:
        for frame in with_progress(frames, "Converting", frames.frame_count):
            bag.write(frame if truth else replace(frame, depth_m=None))
    print(f"{bag.count} frames in {out}, on:", *bag.connections, sep="\n  ")
