"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from surgical_perception.camera import options as camera

Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Weights = Annotated[Path | None, Option(help="A weights file.", show_default="the shipped one")]
DepthWeights = Annotated[
    Path | None,
    Option(help="The depth adapter that the head reads.", show_default="the run's own, or the shipped one"),
]
Tissue = Annotated[list[Path] | None, Option(help="Images or videos with no instrument. May be repeated.")]
Backbone = Annotated[
    str | None, Option(help="A DINOv2 folder or hub name.", show_default="facebook/dinov2-*")
]
_WORKING_HELP = "The matcher's size: 640 means about 640x512 pixels."
WorkingPx = Annotated[int, Option(help=_WORKING_HELP)]
DeviceWorkingPx = Annotated[int | None, Option(help=_WORKING_HELP, show_default="640 on a GPU, 384 on a CPU")]
InstrumentStills = Annotated[Path | None, Option(help="A folder of stills to cut instruments from.")]
InstrumentMasks = Annotated[Path | None, Option(help="Their masks, under the same names.")]
Scared = Annotated[Path | None, Option(help="Your copy of SCARED: the folder that holds dataset_1.")]
Splits = Annotated[Path | None, Option(help="The folder of AF-SfMLearner's lists.", show_default="--scared")]
Json = Annotated[Path | None, Option(help="Also save the scores as JSON.")]
SourceName = Annotated[
    str, Argument(help="A bag, a SCARED, Hamlyn or SERV-CT sequence, a video, images, or 'rendered'.")
]
CalibrationFile = Annotated[Path | None, Option(help=camera.HELP["calibration"], show_default="the source's")]
Rectification = Annotated[camera.Rectification, Option(help=camera.HELP["rectification"])]
Packing = Annotated[camera.Packing, Option(help=camera.HELP["packing"])]
Crop = Annotated[str, Option(help=camera.HELP["crop"], show_default=False)]
SwapEyes = Annotated[bool, Option("--swap-eyes", help=camera.HELP["swap_eyes"])]
_CAMERA_OPTIONS = {
    "calibration": CalibrationFile,
    "rectification": Rectification,
    "packing": Packing,
    "crop": Crop,
    "swap_eyes": SwapEyes,
}
Ignore = Annotated[Path | None, Option(help=camera.IGNORE_HELP)]
MinConfidence = Annotated[float, Option(help=camera.CONFIDENCE_HELP)]
MaxScaleDoubt = Annotated[
    float, Option(help="No metres if the eyes' rows differ by this share of the parallax.")
]
MaxVerticalError = Annotated[
    float, Option(help="No metres if the eyes' rows differ by this share of the width.")
]


class Mode(str, Enum):
    mono = "mono"
    stereo = "stereo"


ModeChoice = Annotated[
    Mode | None, Option(help="stereo gives metres.", show_default="stereo for a calibrated pair")
]


def output_name(source: str, ending: str) -> Path:
    """A path in the working folder, named after the source: bag_depth for /data/bag:/rig."""
    return Path(Path(source.partition(":/")[0]).resolve().stem + ending)


def with_camera_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command an option for each field of `CameraOptions`, and passes them as `camera_options`.

    Typer reads a command's options from its signature, and has no groups of its own.
    """
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "camera_options"]
    added = [
        inspect.Parameter(
            field.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=field.default,
            annotation=_CAMERA_OPTIONS[field.name],
        )
        for field in fields(camera.CameraOptions)
    ]

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        camera_options = {name: arguments.pop(name) for name in _CAMERA_OPTIONS}
        command(camera_options=camera_options, **arguments)

    with_options.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return with_options
