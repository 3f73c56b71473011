"""Image files, as RGB arrays."""

import re
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from surgical_perception.errors import UserError
from surgical_perception.files import write_whole

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def read_image(path: str | Path) -> NDArray[np.uint8]:
    image = decode_image(_read_encoded(path))
    if image is None:
        raise UserError(f"cannot decode {path}: it is cut short, damaged or not an image")
    return image


def read_depth_png(path: Path, metres_per_step: float, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Metres from a 16-bit image, in which 0 is unknown."""
    encoded = _read_encoded(path)
    steps = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED) if encoded.size else None
    if steps is None or steps.dtype != np.uint16 or steps.shape != shape:
        raise UserError(
            f"cannot decode {path}: it is cut short, or not a 16-bit depth image of {shape[1]}x{shape[0]}; "
            "copy it again"
        )
    return np.where(steps > 0, steps * metres_per_step, np.nan).astype(np.float32)


def _read_encoded(path: str | Path) -> NDArray[np.uint8]:
    try:
        return np.fromfile(path, dtype=np.uint8)
    except OSError as error:
        raise UserError(f"cannot read the image {path}: {error.strerror}") from error


def decode_image(encoded: NDArray[np.uint8]) -> NDArray[np.uint8] | None:
    """RGB from the bytes of an image file, or None if they are broken."""
    # Before 4.11, OpenCV filled a truncated JPEG up with grey instead of refusing it.
    # A calibration belongs to the pixels as they are stored, so EXIF does not turn them.
    try:
        bgr = cv2.imdecode(encoded, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        return None
    return None if bgr is None else cast("NDArray[np.uint8]", cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB, dst=bgr))


def write_image(path: str | Path, rgb: NDArray[np.uint8]) -> None:
    file = Path(path)
    require_image_name(file)
    succeeded, encoded = cv2.imencode(file.suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
    if not succeeded:
        raise UserError(f"cannot write {file}: that format does not hold this image; use .png")
    write_whole(file, encoded.tobytes())


def require_image_name(file: Path) -> None:
    if not is_image_name(file):
        raise UserError(f"cannot write {file}: its name must end in one of {', '.join(IMAGE_SUFFIXES)}")


def find_images(folder: str | Path) -> list[Path]:
    """The folder's images in natural order (2 before 10), without hidden files."""
    root = Path(folder)
    if not root.is_dir():
        raise UserError(f"{root} is not a folder; give a folder of images")
    visible = (path for path in root.iterdir() if not path.name.startswith("."))
    return sorted(filter(is_image_name, visible), key=_natural_order)


def is_image_name(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _natural_order(path: Path) -> tuple[list[str | int], Path]:
    pieces = re.split(r"([0-9]+)", path.stem.lower())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path
