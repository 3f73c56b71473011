"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Weights = Annotated[Path | None, Option(help="A weights file.", show_default="the shipped one")]
Backbone = Annotated[
    str | None, Option(help="A DINOv2 folder or hub name.", show_default="facebook/dinov2-*")
]
WorkingPx = Annotated[int, Option(help="Shrink images to the pixels of a 5:4 one this wide.")]
Scared = Annotated[Path | None, Option(help="Your copy of SCARED: the folder that holds dataset_1.")]
Splits = Annotated[Path | None, Option(help="The folder of AF-SfMLearner's lists.", show_default="--scared")]
Json = Annotated[Path | None, Option(help="Also save the scores as JSON.")]
