"""`surgical-perception demo`."""

import itertools
import os
import signal
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.display import progress_bar
from surgical_perception.cli.options import Backbone, Device, Weights
from surgical_perception.errors import UserError, require_new
from surgical_perception.ros.parameters import Value


def demo(
    source: Annotated[
        str,
        typer.Argument(help="A video, an image, a folder of images or stereo pairs, or a rendered scene."),
    ] = "rendered:short",
    output: Annotated[
        Path | None,
        typer.Option(help="A new file for the picture.", show_default="demo.png, then demo_2.png"),
    ] = None,
    frames: Annotated[int, bounded(2, 100_000, "Stop after this many depth images.")] = 60,
    mode: Annotated[str, typer.Option(help="stereo, or mono for a source with one eye.")] = "stereo",
    device: Device = "auto",
    weights: Weights = None,
    matcher_weights: Annotated[Path | None, typer.Option(help="The matcher's weights file.")] = None,
    backbone: Backbone = None,
) -> None:
    """Run the real ROS 2 nodes on this machine, print their rate and latency, and save a picture.

    It needs no ROS install and no display. Example: surgical-perception demo clip.mp4 --mode mono
    """
    from surgical_perception.pictures import colorize_depth, outline_mask, side_by_side
    from surgical_perception.ros.main import explain_import_error
    from surgical_perception.sources.images import require_image_name, write_image

    output = output or _unused_name()
    require_new(output)
    require_image_name(output)
    try:
        from surgical_perception.ros.demo import run_demo
    except ImportError as error:
        raise UserError(explain_import_error(error)) from error

    # So that the nodes are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with progress_bar() as progress:
        task = progress.add_task("Starting the nodes", total=frames)

        def show(count: int) -> None:
            if count:
                progress.update(task, completed=count, description="Receiving depth")

        parameters: dict[str, dict[str, Value]] = {
            "replay_node": {"source": source, "mode": mode},
            "perception_node": {
                "mode": mode,
                "device": device,
                "backbone": backbone or "",
                "weights": str(weights or ""),
                "matcher_weights": str(matcher_weights or ""),
                "compile": False,  # The demo is over before it could pay off.
            },
        }
        result = run_demo(parameters, frames, show)
    height, width = result.depth.shape
    contents = (
        f"depth images of {width}x{height}",
        f"sets of features, the last with {result.feature_stream.latest.width},",
    )
    for stream, content in zip((result.depth_stream, result.feature_stream), contents, strict=True):
        print(f"{len(stream.arrivals_s)} {content} came on {stream.topic}")
        print(f"  Rate: {stream.rate_hz:.1f} Hz")
        print(f"  Latency, camera to subscriber: {1000 * median(stream.latencies_s):.0f} ms at the median")
    image = result.image if result.instruments is None else outline_mask(result.image, result.instruments)
    depth = colorize_depth(result.depth, in_metres="relative" not in result.depth_stream.topic)
    write_image(output, side_by_side(image, depth, result.tracks))
    print(f"Picture: {output}")


def _unused_name() -> Path:
    names = itertools.chain(["demo.png"], (f"demo_{number}.png" for number in itertools.count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))
