"""`surgical-perception depth`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surgical_perception.cli.options import Backbone, Device, Weights


def depth(
    source: Annotated[str, Argument(help="A video, an image, a folder of images, or 'rendered'.")],
    out: Annotated[
        Path | None, Option(help="A new or empty folder.", show_default="SOURCE's name + _depth")
    ] = None,
    calibration: Annotated[
        Path | None, Option(help="A ROS camera file.", show_default="the source's")
    ] = None,
    weights: Weights = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Write a depth file for every frame, and a video of image and depth side by side.

    Example: surgical-perception depth operation.mp4 --out operation_depth
    """
    from surgical_perception.camera.calibration import Calibration
    from surgical_perception.cli.depth_writer import DepthWriter, require_empty
    from surgical_perception.cli.display import track
    from surgical_perception.perception.mono_depth import MonoDepth
    from surgical_perception.runtime.device import describe_device
    from surgical_perception.sources import open_source

    frames = open_source(source)
    out = out or Path(f"{Path(source).resolve().stem}_depth")
    require_empty(out)
    camera = Calibration.load(calibration) if calibration else frames.calibration
    model = MonoDepth(camera, weights=weights, backbone=backbone, device=device)

    started = time.monotonic()
    with DepthWriter(out, model.is_metric, frames.rate_hz) as writer:
        for frame in track(frames, describe_device(model.device), frames.frame_count):
            result = model(frame.image)
            writer.write(frame.name, result.image, result.depth)
    unit = "in metres" if model.is_metric else "of unknown scale, not metres"
    print(f"{writer.count} frames at {writer.count / (time.monotonic() - started):.1f} a second")
    print(f"Depth {unit}: {writer.folder}\nTo look at: {writer.preview}")
