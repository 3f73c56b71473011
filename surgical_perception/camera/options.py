"""What a user can say about a camera, to the nodes, the commands and training alike. This loads nothing."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from surgical_perception.errors import UserError

Rectification = Literal["auto", "apply", "skip"]
Packing = Literal["auto", "none", "side_by_side", "stacked", "alternate_rows"]

HELP = {
    "calibration": "A calibration file or folder. It wins over the camera's own.",
    "rectification": "skip is for images that are rectified already. auto skips it on image_rect topics.",
    "packing": "How one image holds two eyes. auto tells by the calibration's size.",
    "crop": "X,Y or centre: where the images were cut from the calibrated ones. X,Y,X,Y is for each eye.",
    "swap_eyes": "Take the right image for the left one.",
}
IGNORE_HELP = "An image file of the raw left image's size. Where it is not black, nothing is measured."
CONFIDENCE_HELP = "Stereo depth with a lower confidence than this becomes NaN."


@dataclass(frozen=True)
class CameraOptions:
    calibration: str | Path | None = None
    rectification: Rectification = "auto"
    packing: Packing = "auto"
    crop: str = ""
    swap_eyes: bool = False

    def __post_init__(self) -> None:
        for name, kind in (("rectification", Rectification), ("packing", Packing)):
            if (value := getattr(self, name)) not in get_args(kind):
                raise UserError(f"{name} must be {' or '.join(get_args(kind))}, not {value!r}")
        corner = r"\s*\d{1,5}\s*,\s*\d{1,5}\s*"
        if not re.fullmatch(rf"|centre|center|{corner}(,{corner})?", self.crop):
            raise UserError(
                f"crop must be the pixels cut off at the left and the top, such as 310,28, not {self.crop!r}"
            )

    def crop_offsets(self, spare_x: int, spare_y: int) -> list[tuple[int, int]]:
        """Each eye's x and y. The spares say how much smaller the images are than the calibrated ones."""
        if self.crop.startswith("cent"):
            return [(spare_x // 2, spare_y // 2)] * 2
        numbers = [int(number) for number in self.crop.split(",")]
        return [(numbers[0], numbers[1]), (numbers[-2], numbers[-1])]


def setting(name: str, value: str) -> str:
    """How to give a setting, for a message that every interface shows."""
    flag = f"--{name.replace('_', '-')}"
    typed = flag if value == "true" else f"{flag} {value}"
    return f"{typed} ({name}:={value} in ROS)"
