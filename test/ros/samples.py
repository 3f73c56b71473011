"""Messages as drivers write them, and checks on what comes back. None of it uses the package's encoders."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
from data_trees import write_calibration
from sensor_msgs.msg import CompressedImage, Image

from surgical_perception import Calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration

DEPTH = "relative_depth/image"
COLOR = "relative_depth/color"
INFO = "relative_depth/camera_info"
POINTS = "relative_depth/points"
PREVIEW = "relative_depth/preview"
MATCHES, FEATURE_INFO, TRACKS = "features/matches", "features/camera_info", "features/preview"

PINHOLE = Calibration.pinhole(320, 256, 260, 250, 150, 130)
DISTORTED = Calibration(320, 256, PINHOLE.K, [-0.2, 0.05, 0, 0, 0], np.eye(3), PINHOLE.P)
BAYER = ("rggb", "bggr", "gbrg", "grbg")

# As on a da Vinci Xi, the principal points lie far apart. The eyes are also distorted and turned.
DVRK_RIG = StereoCalibration.from_extrinsics(
    replace(Calibration.pinhole(1300, 1024, 1050, 1046, 604, 520), D=[-0.18, 0.06, 0.001, -0.001, 0]),
    replace(Calibration.pinhole(1300, 1024, 1042, 1040, 699, 506), D=[-0.15, 0.04, -0.001, 0, 0]),
    cv2.Rodrigues(np.array([0.008, -0.004, 0.012]))[0],
    [-0.0043, 0.00006, -0.00008],
)
SMALL_RIG = StereoCalibration(DVRK_RIG.left.binned(4, 4), DVRK_RIG.right.binned(4, 4))


def set_fields(info, **fields):
    for name, value in fields.items():
        setattr(info, name, value)


def write_rig(folder, rig):
    write_calibration(folder / "left.yaml", rig.left)
    write_calibration(folder / "right.yaml", rig.right)
    return str(folder)


def raw_message(pixels, encoding, padding=0, big_endian=False):
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">" if big_endian else "<"))
    rows = np.pad(rows.reshape(len(rows), -1).view(np.uint8), ((0, 0), (0, padding)), constant_values=171)
    message = Image(height=len(rows), width=pixels.shape[1], encoding=encoding, step=rows.shape[1])
    message.is_bigendian = int(big_endian)
    message.data.frombytes(rows.tobytes())
    return message


def encoded(rgb, encoding, **options):
    """A message of `rgb`, and the picture that survives that encoding."""
    layout = encoding.removesuffix("8").removesuffix("16")
    if layout == "mono":
        pixels, rgb = rgb[..., 1], rgb[..., [1, 1, 1]]
    elif layout.startswith("bayer"):
        pixels = np.empty(rgb.shape[:2], np.uint8)
        for index, colour in enumerate(layout[-4:]):
            cell = np.s_[index // 2 :: 2, index % 2 :: 2]
            pixels[cell] = rgb[cell][..., "rgb".index(colour)]
    elif layout in ("uyvy", "yuv422", "yuyv", "yuv422_yuy2"):
        bt601 = np.array([[65.5, 128.6, 25.0], [-37.8, -74.2, 112], [112, -93.8, -18.2]]) / 255
        y, u, v = np.moveaxis((rgb @ bt601.T + [16, 128, 128]).round().astype(np.uint8), 2, 0)
        u[:, 1::2] = v[:, ::2]
        pixels = np.dstack([u, y] if layout in ("uyvy", "yuv422") else [y, u])
    else:
        pixels = np.dstack([rgb, np.full_like(rgb[..., 0], 99)])[..., ["rgba".index(name) for name in layout]]
    if encoding.endswith("16"):
        pixels = pixels.astype(np.uint16) * 256 + 17
    return raw_message(pixels, encoding, **options), rgb


def compressed(rgb, suffix, keep=1.0):
    data = cv2.imencode(suffix, rgb[..., ::-1])[1].tobytes()
    message = CompressedImage(format=suffix[1:])
    message.data.frombytes(data[: int(keep * len(data))])
    return message


def pixels_of(message):
    dtype, channels = {"rgb8": (np.uint8, (3,)), "mono8": (np.uint8, ()), "32FC1": (np.float32, ())}[
        message.encoding
    ]
    return np.frombuffer(message.data, dtype).reshape(message.height, message.width, *channels)


def difference(a, b):
    return np.abs(a.astype(int) - b).mean()


def assert_depth(message, expected):
    """To within what another thread count does to low-precision sums."""
    assert np.isfinite(expected).mean() > 0.3
    np.testing.assert_allclose(pixels_of(message), expected, rtol=0.02)


def columns_of(message):
    """A cloud's columns, found by the message's own field list, as PCL would."""
    assert (
        len(message.data)
        == message.height * message.row_step
        == message.height * message.width * message.point_step
    )
    layout = {f.name: ({6: "<u4", 7: "<f4"}[f.datatype], f.offset) for f in message.fields}
    records = np.frombuffer(message.data, np.dtype(layout)).reshape(message.height, message.width)
    return {name: records[name] for name in layout}


def read_cloud(message):
    """x, y, z and the colours."""
    assert {field.datatype for field in message.fields} == {7}
    columns = columns_of(message)
    packed = columns["rgb"].view("<u4")
    return columns["x"], columns["y"], columns["z"], np.dstack([packed >> 16, packed >> 8, packed]) & 255


def read_matches(message):
    assert message.height == 1
    return SimpleNamespace(**{name: column[0] for name, column in columns_of(message).items()})


def assert_features(message, expected):
    """Nearly all the expected ones are there: another thread count may change a few."""
    rows = read_matches(message)
    assert min(len(rows.u), len(expected.points)) > 30
    distances = np.linalg.norm(np.column_stack([rows.u, rows.v])[:, None] - expected.points, axis=2)
    assert (distances.min(0) < 0.5).mean() > 0.9
