"""`surgical-perception benchmark`."""

from __future__ import annotations

import math
import signal
import tempfile
from collections.abc import Sequence
from enum import Enum
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from surgical_perception.benchmarks.jobs import JOBS
from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import Device
from surgical_perception.errors import UserError

if TYPE_CHECKING:
    from surgical_perception.benchmarks.measurement import Measurement, Trial

_SIZES = ((640, 480), (1280, 1024), (1920, 1080))
_HEADER = (
    "job",
    "through",
    "size",
    "method",
    "p50 ms",
    "p99 ms",
    "mean ms",
    "vs peer",
    "dropped",
    "start s",
    "peak MB",
)


class Interface(str, Enum):
    python = "python"
    cli = "cli"
    ros = "ros"


def benchmark(
    jobs: Annotated[
        list[str] | None,
        Argument(
            help=f"Any of {', '.join(JOBS)}. mask is mono with instruments, both is stereo with tracks, "
            "and all is both with instruments.",
            show_default="each",
        ),
    ] = None,
    through: Annotated[list[Interface] | None, Option(help="May be repeated.", show_default="all")] = None,
    width: Annotated[int | None, bounded(256, 4096, show_default="640, 1280 and 1920")] = None,
    height: Annotated[int | None, bounded(128, 4096, show_default="480, 1024 and 1080")] = None,
    size: Annotated[
        Literal["small", "base", "large", "giant"], Option(help="The DINOv2 of the Python rows.")
    ] = "small",
    compile: Annotated[bool, Option(help="On a GPU, time compiled code: a minute a job and size.")] = True,
    seconds: Annotated[float, bounded(0.01, 3600, "How long to time each row.")] = 2.0,
    camera_hz: Annotated[
        float | None, bounded(0.1, 1000, "For ROS.", show_default="60 on a GPU, else 25")
    ] = None,
    device: Device = "auto",
) -> None:
    """Time each job through Python, the command line and ROS, beside its peer. It takes under 20 minutes.

    Example: surgical-perception benchmark mono --through python --width 1920 --height 1080
    """
    if unknown := [job for job in jobs or () if job not in JOBS]:
        raise UserError(f"there is no job {unknown[0]!r}; choose from {', '.join(JOBS)}")

    from surgical_perception.benchmarks.clip import write_clip
    from surgical_perception.benchmarks.measurement import Trial
    from surgical_perception.cli.display import print_table, with_progress
    from surgical_perception.runtime.device import choose_device, describe_device

    chosen = choose_device(device)
    on_gpu = chosen.type == "cuda"
    camera_hz = camera_hz or (60 if on_gpu else 25)
    sizes = [(width or 1280, height or 1024)] if width or height else _SIZES
    plan = list(product(jobs or JOBS, _usable(through), sizes))
    frame_count = min(round(seconds * (60 if on_gpu else 12)), 200)  # for the commands
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its processes are stopped too.
    rows: list[Sequence[str]] = []
    with tempfile.TemporaryDirectory() as folder:
        try:
            for job, interface, (columns, lines) in with_progress(plan, "timing"):
                clip = Path(folder, f"{columns}x{lines}")
                if not clip.exists():
                    write_clip(clip, columns, lines, frame_count)
                trial = Trial(clip, str(chosen), compile and on_gpu, size, seconds, camera_hz)
                rivals = _measure(job, interface, trial)
                rows += [(job, interface.value, clip.name, *_cells(x, rivals[0], interface)) for x in rivals]
        finally:  # A failure or Ctrl-C keeps what was measured.
            print_table(
                f"{describe_device(chosen)}, DINOv2-{size}, camera at {camera_hz:g} Hz", _HEADER, rows
            )


def _usable(asked: list[Interface] | None) -> list[Interface]:
    from surgical_perception.ros.main import explain_import_error

    interfaces = asked or list(Interface)
    if Interface.ros in interfaces:
        try:
            import surgical_perception.benchmarks.through_ros  # noqa: F401
        except ImportError as error:
            if asked:
                raise UserError(explain_import_error(error)) from error
            print(f"No ROS rows: {explain_import_error(error)}")
            interfaces.remove(Interface.ros)
    return interfaces


def _measure(job: str, interface: Interface, trial: Trial) -> list[Measurement]:
    """The peers first."""
    from surgical_perception.benchmarks.in_python import time_in_python
    from surgical_perception.benchmarks.on_the_command_line import time_on_the_command_line

    if interface is Interface.ros:
        from surgical_perception.benchmarks.through_ros import time_through_ros

        return time_through_ros(job, trial)
    return (time_in_python if interface is Interface.python else time_on_the_command_line)(job, trial)


def _cells(found: Measurement, peer: Measurement, interface: Interface) -> list[str]:
    def shown(value: float, style: str) -> str:
        return "-" if math.isnan(value) else format(value, style)

    speed, delay = f"{peer.mean_ms / found.mean_ms:.2f}x", f"{found.p50_ms - peer.p50_ms:+.1f} ms"
    return [
        found.method,
        shown(found.p50_ms, ".2f"),
        shown(found.p99_ms, ".2f"),
        shown(found.mean_ms, ".2f"),
        "-" if found is peer else delay if interface is Interface.ros else speed,
        shown(found.dropped, ".1%"),
        shown(found.start_up_s, ".1f"),
        shown(found.peak_mb, ".0f"),
    ]
