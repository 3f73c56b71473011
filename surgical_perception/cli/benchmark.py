"""`surgical-perception benchmark`."""

from enum import Enum
from typing import Annotated, Literal

from typer import Argument, Option

from surgical_perception.cli.options import Device


class Job(str, Enum):
    mono = "mono"
    stereo = "stereo"
    match = "match"
    track = "track"


def benchmark(
    jobs: Annotated[list[Job] | None, Argument(help="What to time.", show_default="all")] = None,
    width: Annotated[int, Option(min=256, max=4096)] = 1280,
    height: Annotated[int, Option(min=128, max=4096)] = 1024,
    size: Annotated[Literal["small", "base", "large", "giant"], Option(help="The DINOv2.")] = "small",
    compile: Annotated[bool, Option(help="On a GPU, also time compiled code: a minute for each job.")] = True,
    seconds: Annotated[float, Option(min=0.01, help="How long to time each row.")] = 3.0,
    device: Device = "auto",
) -> None:
    """Time a frame from host memory to a result in host memory, beside its peer.

    Example: surgical-perception benchmark mono --size base --width 1920 --height 1080
    """
    from surgical_perception.cli.display import print_table, track
    from surgical_perception.evaluation import match_benchmark
    from surgical_perception.evaluation.depth_benchmark import mono_depth_rivals
    from surgical_perception.evaluation.timing import median_ms, raw_frames
    from surgical_perception.runtime.device import choose_device, describe_device

    chosen = choose_device(device)
    compile = compile and chosen.type == "cuda"
    rig, pairs = raw_frames(width, height)
    images = [left for left, _ in pairs]
    rivals = {
        Job.mono: lambda: mono_depth_rivals(images, size, chosen, compile),
        Job.stereo: lambda: match_benchmark.stereo_rivals(rig, pairs, chosen, compile),
        Job.match: lambda: match_benchmark.matching_rivals(images, chosen, compile),
        Job.track: lambda: match_benchmark.tracking_rivals(images, chosen, compile),
    }
    rows = []
    for job in track(jobs or list(Job), "timing"):
        times = median_ms(rivals[job](), seconds)
        peer_ms = next(iter(times.values()))
        rows += [(job.value, name, f"{ms:.2f}", f"{peer_ms / ms:.1f}x") for name, ms in times.items()]
    title = f"{width}x{height}, DINOv2-{size}, {describe_device(chosen)}"
    print_table(title, ("job", "method", "median ms", "speed"), rows)
