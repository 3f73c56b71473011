"""Options that several commands share."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Weights = Annotated[Path | None, Option(help="A weights file.", show_default="the shipped one")]
Backbone = Annotated[
    str | None, Option(help="A DINOv2 folder or hub name.", show_default="facebook/dinov2-*")
]
WorkingPx = Annotated[int, Option(help="Shrink images to the pixels of a 5:4 one this wide.")]
Scared = Annotated[Path | None, Option(help="Your copy of SCARED: the folder that holds dataset_1.")]
Splits = Annotated[Path | None, Option(help="The folder of AF-SfMLearner's lists.", show_default="--scared")]
Json = Annotated[Path | None, Option(help="Also save the scores as JSON.")]
SourceName = Annotated[
    str, Argument(help="A bag, a SCARED, Hamlyn or SERV-CT sequence, a video, images, or 'rendered'.")
]
CalibrationFile = Annotated[
    Path | None, Option(help="A ROS camera file, or a stereo calibration.", show_default="the source's")
]


class Mode(str, Enum):
    mono = "mono"
    stereo = "stereo"


ModeChoice = Annotated[
    Mode | None, Option(help="stereo gives metres.", show_default="stereo for a calibrated pair")
]


def output_name(source: str, ending: str) -> Path:
    """In the working folder, after the source without its choice of topic."""
    return Path(Path(source.partition(":/")[0]).resolve().stem + ending)
