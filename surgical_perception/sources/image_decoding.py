"""sensor_msgs images to arrays. rclpy's messages and those of a bag have the same fields."""

import io
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from surgical_perception.camera.limits import MAX_SIDE_PX, MIN_SIDE_PX
from surgical_perception.errors import UserError
from surgical_perception.sources.bit_depth import to_8_bits
from surgical_perception.sources.images import OversizedImage, UnusableImage, decode_image

# Channels, and the conversion to RGB. OpenCV names a Bayer pattern by its second row, ROS by its first.
_LAYOUTS = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
}
# A plane of luma, then half as many rows of chroma.
_TWO_PLANES = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
# Bytes a channel, then the layout.
ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{f"{name}{8 * size}": (size, *layout) for name, layout in _LAYOUTS.items() for size in (1, 2)},
    **dict.fromkeys(("uyvy", "yuv422"), (1, 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), (1, 2, cv2.COLOR_YUV2RGB_YUY2)),
    **{name: (1, 1, conversion) for name, conversion in _TWO_PLANES.items()},
    # cv_bridge's names for a matrix that was passed through, whose colours are in OpenCV's order.
    **{
        f"{8 * size}UC{_LAYOUTS[name][0]}": (size, *_LAYOUTS[name])
        for name in ("mono", "bgr", "bgra")
        for size in (1, 2)
    },
}


class BrokenFrame(UserError):
    """`cause` is the short name under which the frame is counted as dropped."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


def rgb_from_message(message: Any) -> NDArray[np.uint8]:
    """From an Image or a CompressedImage. For rgb8 this is a view of the message, not a copy."""
    return _from_raw(message) if hasattr(message, "encoding") else _from_compressed(message)


def depth_from_message(message: Any) -> NDArray[np.float32]:
    """Reads back the 32FC1 that this package writes."""
    size = 4 * message.height * message.width
    if message.encoding != "32FC1" or message.is_bigendian or len(message.data) != size:
        raise BrokenFrame("encoding", "the depth is not little-endian 32FC1 without padding")
    return np.frombuffer(message.data, dtype=np.float32).reshape(message.height, message.width)


def stamp_ns_of(header: Any) -> int:
    # rclpy's Time refuses the negative stamps that a message can hold.
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def _from_raw(message: Any) -> NDArray[np.uint8]:
    if message.encoding not in ENCODINGS:
        raise BrokenFrame(
            "encoding",
            f"the encoding {message.encoding!r} is unknown; have the camera send rgb8, bgr8 or yuyv",
        )
    size, channels, conversion = ENCODINGS[message.encoding]
    height, width, step = message.height, message.width, message.step
    _check_size(width, height)
    rows = height
    if message.encoding in _TWO_PLANES:
        rows, step = _rows_of_planes(message)
    if (channels == 2 or message.encoding in _TWO_PLANES) and width % 2:
        raise BrokenFrame("size", f"{message.encoding} needs an even width, not {width}; check the driver")
    row_bytes = width * channels * size
    if step < row_bytes or len(message.data) < step * (rows - 1) + row_bytes:
        raise BrokenFrame(
            "short_data",
            f"{width}x{height} {message.encoding} needs {rows} rows of {row_bytes} bytes, "
            f"but step is {step} and data has {len(message.data)} bytes; check the driver",
        )
    sample = np.dtype(f"{'>' if message.is_bigendian else '<'}u{size}")
    shape, strides = (rows, width, channels), (step, channels * size, size)
    pixels: NDArray[Any] = np.ndarray(shape, sample, message.data, 0, strides)
    # OpenCV's conversions from four channels also take the three that are left of 16-bit ones.
    return _convert(to_8_bits(pixels) if size == 2 else pixels, conversion)


def _rows_of_planes(message: Any) -> tuple[int, int]:
    """The rows of both planes, and their step. By sensor_msgs, height and step are the luma plane's."""
    height, width, step = message.height, message.width, message.step
    if height % 2:
        raise BrokenFrame("size", f"{message.encoding} needs an even height, not {height}; check the driver")
    # Some drivers keep to the older rule that step times height is all the data.
    if len(message.data) == step * height and 2 * step >= 3 * width and step % 3 == 0:
        step = step * 2 // 3
    return height * 3 // 2, step


def _from_compressed(message: Any) -> NDArray[np.uint8]:
    try:
        rgb = decode_image(io.BytesIO(message.data))
    except OversizedImage as error:
        raise BrokenFrame("size", f"the compressed frame cannot be used: {error}") from error
    except UnusableImage as error:
        raise BrokenFrame(
            "undecodable",
            f"{len(message.data)} bytes of {message.format!r} are not a whole JPEG or PNG; check the driver",
        ) from error
    _check_size(rgb.shape[1], rgb.shape[0])
    # image_transport compresses a Bayer mosaic as a grey image, and names the pattern first.
    original = message.format.partition(";")[0]
    if original.startswith("bayer") and original in ENCODINGS:
        return _convert(rgb[..., 0], ENCODINGS[original][2])
    return rgb


def _convert(pixels: NDArray[np.uint8], conversion: int | None) -> NDArray[np.uint8]:
    return pixels if conversion is None else np.asarray(cv2.cvtColor(pixels, conversion), dtype=np.uint8)


def _check_size(width: int, height: int) -> None:
    if min(width, height) < MIN_SIDE_PX or max(width, height) > MAX_SIDE_PX:
        raise BrokenFrame(
            "size",
            f"the frame is {width}x{height}; have the camera send {MIN_SIDE_PX} to {MAX_SIDE_PX} px a side",
        )
