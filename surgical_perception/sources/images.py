"""Image files, as RGB arrays."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

import cv2
import imagesize
import numpy as np
from numpy.typing import NDArray

from surgical_perception.camera.limits import MAX_SIDE_PX
from surgical_perception.errors import UserError
from surgical_perception.files import write_whole
from surgical_perception.sources.bit_depth import to_8_bits

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


class UnusableImage(UserError):
    """The message says what is wrong with the bytes, but not where they are from."""


class OversizedImage(UnusableImage):
    pass


def read_image(path: str | Path) -> NDArray[np.uint8]:
    try:
        with _opened(path) as file:
            return decode_image(file)
    except UnusableImage as error:
        raise UserError(f"cannot decode {path}: {error}") from error


def read_mask(path: str | Path) -> NDArray[Any]:
    """Levels (H, W) as they are stored, so that a 1 among 16 bits is kept; of colours, the greatest."""
    try:
        with _opened(path) as file:
            samples = _decode_samples(file)
    except UnusableImage as error:
        raise UserError(f"cannot decode the mask {path}: {error}") from error
    return samples if samples.ndim == 2 else np.maximum.reduce(cv2.split(samples)[:3])


def read_depth_png(path: Path, metres_per_step: float, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Metres from a 16-bit image, in which 0 is unknown."""
    steps = None
    with suppress(UnusableImage), _opened(path) as file:
        steps = _decode_samples(file)
    if steps is None or steps.dtype != np.uint16 or steps.shape != shape:
        raise UserError(
            f"cannot decode {path}: it is cut short, or not a 16-bit depth image of {shape[1]}x{shape[0]}; "
            "copy it again"
        )
    return np.where(steps > 0, steps * metres_per_step, np.nan).astype(np.float32)


@contextmanager
def _opened(path: str | Path) -> Iterator[BinaryIO]:
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise UserError(f"cannot read the image {path}: {error.strerror}") from error


def decode_image(file: BinaryIO) -> NDArray[np.uint8]:
    """RGB from an image file's content."""
    samples = _decode_samples(file)
    if samples.dtype not in (np.uint8, np.uint16):
        raise UnusableImage(
            f"its pixels are {samples.dtype}, as in a depth map; give an 8-bit or 16-bit image"
        )
    if samples.dtype == np.uint16:
        samples = to_8_bits(samples)
    # This drops an alpha channel too. OpenCV works in place where `dst` has the result's shape.
    conversion = cv2.COLOR_GRAY2RGB if samples.ndim == 2 else cv2.COLOR_BGR2RGB
    return cast("NDArray[np.uint8]", cv2.cvtColor(samples, conversion, dst=samples))


def _decode_samples(file: BinaryIO) -> NDArray[Any]:
    """Grey, BGR or BGRA, of any depth."""
    width, height = imagesize.get(file, exif_rotation=False)  # -1 if the header is broken
    if max(width, height) > MAX_SIDE_PX:
        raise OversizedImage(f"it is {width}x{height}; shrink it to at most {MAX_SIDE_PX} px a side")
    samples = None
    if min(width, height) > 0:
        file.seek(0)
        # Before 4.11, OpenCV filled a truncated JPEG up with grey instead of refusing it.
        # A calibration belongs to the pixels as they are stored, and with this flag EXIF does not turn them.
        with suppress(cv2.error):
            samples = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise UnusableImage("it is cut short, damaged or not an image; copy it again")
    return samples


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
