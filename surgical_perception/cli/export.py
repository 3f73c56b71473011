"""`surgical-perception export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import Backbone, Weights
from surgical_perception.errors import require_new


def export(
    network: Annotated[
        Literal["depth", "matcher", "stereo"], Argument(help="stereo is the matcher, for a rig.")
    ],
    out: Annotated[Path, Argument(help="The .onnx file to write.")],
    width: Annotated[int, bounded(64, 1920, "Of the matcher's input.")] = 640,
    height: Annotated[int, bounded(64, 1920)] = 512,
    weights: Weights = None,
    backbone: Backbone = None,
) -> None:
    """Write a network as ONNX, for TensorRT or Holoscan, once onnxruntime agrees with it.

    Example: surgical-perception export stereo stereo.onnx --width 640 --height 512
    """
    require_new(out)

    from surgical_perception.runtime.onnx_export import export_depth, export_matcher

    if network == "depth":
        difference = export_depth(out, weights, backbone)
    else:
        difference = export_matcher(out, weights, width, height, network == "stereo")
    print(f"{out}: onnxruntime is within {difference:.4%} of torch")
