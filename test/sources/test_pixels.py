"""Messages and image files as pixels."""

import struct
import tracemalloc
import zlib
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import tifffile

from surgical_perception import UserError
from surgical_perception.sources.bag_file import BagFile
from surgical_perception.sources.image_decoding import BrokenFrame, rgb_from_message
from surgical_perception.sources.images import IMAGE_SUFFIXES, read_image, write_image

RGB = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)


def raw(pixels, encoding, **changes):
    fields = {"height": len(pixels), "width": pixels.shape[1], "step": pixels[0].nbytes, **changes}
    return SimpleNamespace(
        encoding=encoding, is_bigendian=pixels.dtype.byteorder == ">", data=pixels.tobytes(), **fields
    )


def compressed(content):
    return SimpleNamespace(format="png", data=np.frombuffer(content, np.uint8))


def deep(pixels, bits):
    """With a sensor's noise in the bits below the top 8."""
    noise = np.random.default_rng(1).integers(0, 2 ** (bits - 8), pixels.shape, np.uint16)
    return (pixels.astype(np.uint16) << (bits - 8)) + noise


def with_alpha(pixels):
    return np.dstack([pixels, np.full_like(pixels[..., 0], np.iinfo(pixels.dtype).max)])


def test_opencv_matrices_are_bgr():
    bgr = RGB[..., ::-1]
    for pixels, encoding in ((bgr, "8UC3"), (with_alpha(bgr), "8UC4"), (deep(bgr, 12), "16UC3")):
        assert np.array_equal(rgb_from_message(raw(pixels, encoding)), RGB)


@pytest.mark.parametrize(("encoding", "chroma"), [("nv12", (90, 240)), ("nv21", (240, 90))])
@pytest.mark.parametrize(("padding", "step"), [(0, 48), (16, 64), (0, 72)])
def test_two_planes_give_their_colours(encoding, chroma, padding, step):
    planes = np.zeros((48, 48 + padding), np.uint8)
    planes[:16, :48], planes[16:32, :48] = 81, 235  # BT.601's red above white
    planes[32:40, :48], planes[40:, :48] = np.tile(chroma, 24), 128
    rgb = rgb_from_message(raw(planes, encoding, height=32, width=48, step=step))
    assert rgb.shape == (32, 48, 3)
    assert np.abs(rgb[:16] - np.array([255, 0, 0])).max() <= 1 and rgb[16:].min() == 255


def test_two_planes_without_their_chroma_are_refused():
    with pytest.raises(BrokenFrame, match="needs 48 rows of 48 bytes"):
        rgb_from_message(raw(RGB[..., 0], "nv12"))
    with pytest.raises(BrokenFrame, match="even height"):
        rgb_from_message(raw(RGB[..., 0], "nv12", height=17))


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_any_depth_in_16_bits_gives_its_top_8(tmp_path, bits):
    samples, grey = deep(RGB, bits), RGB[..., [0, 0, 0]]
    for order in "<>":
        assert np.array_equal(rgb_from_message(raw(samples.astype(f"{order}u2"), "rgb16")), RGB)
    assert np.array_equal(rgb_from_message(raw(with_alpha(samples), "rgba16")), RGB)
    for encoding in ("mono16", "16UC1"):
        assert np.array_equal(rgb_from_message(raw(samples[..., 0], encoding)), grey)
    for name in ("a.tiff", "a.png"):
        for stored, expected in ((samples[..., ::-1], RGB), (samples[..., 0], grey)):
            cv2.imwrite(str(tmp_path / name), stored)
            assert np.array_equal(read_image(tmp_path / name), expected)
    assert np.array_equal(rgb_from_message(compressed((tmp_path / "a.png").read_bytes())), grey)


def test_a_dark_8_bit_image_that_was_widened_stays_dark():
    for factor in (256, 257):
        assert np.array_equal(
            rgb_from_message(raw((RGB // 32).astype(np.uint16) * factor, "rgb16")), RGB // 32
        )


@pytest.mark.parametrize("name", ["encoding_8uc3", "encoding_nv12", "twelve_bits_in_16"])
def test_recorded_encodings_give_the_scene(data, name):
    inputs = data.parent / "inputs"
    bag = BagFile(inputs / name / "bag")
    topic = next(topic for topic in bag.types if "left/image" in topic)
    found, scene = (
        rgb_from_message(next(bag.records([topic])).message),
        read_image(inputs / "frozen_eye/left/000.jpg"),
    )
    if name == "twelve_bits_in_16":
        scene = cv2.cvtColor(scene, cv2.COLOR_RGB2GRAY)[..., None]
    assert np.abs(found.astype(int) - scene).mean() < 3


@pytest.mark.parametrize("suffix", IMAGE_SUFFIXES)
def test_every_format_opens_and_is_refused_when_too_wide(tmp_path, suffix):
    file = tmp_path / f"a{suffix}"
    channels = () if suffix == ".pgm" else (3,)
    cv2.imwrite(str(file), np.full((16, 8192, *channels), 70, np.uint8))
    assert np.array_equal(read_image(file), np.full((16, 8192, 3), 70))
    cv2.imwrite(str(file), np.full((16, 8193, *channels), 70, np.uint8))
    with pytest.raises(UserError, match="is 8193x16; shrink it to at most 8192"):
        read_image(file)


def test_alpha_is_dropped(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), with_alpha(RGB[..., ::-1]))
    assert np.array_equal(read_image(tmp_path / "a.png"), RGB)


def test_a_huge_png_is_refused_from_its_header(tmp_path):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", 20000, 20000, 1, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(bytes(20000 * 2501), 1)
    content = b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")
    (tmp_path / "a.png").write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=r"a\.png: it is 20000x20000"):
            read_image(tmp_path / "a.png")
        with pytest.raises(BrokenFrame, match="20000x20000") as caught:
            rgb_from_message(compressed(content))
        assert tracemalloc.get_traced_memory()[1] < 10**7 and caught.value.cause == "size"
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(32, 48), (32, 48, 3)])
def test_a_float_tiff_is_not_called_damaged(tmp_path, shape):
    tifffile.imwrite(
        tmp_path / "a.tiff", np.ones(shape, np.float32), photometric="rgb" if shape[2:] else None
    )
    with pytest.raises(UserError, match=r"float32, as in a depth map; give an 8-bit or 16-bit image"):
        read_image(tmp_path / "a.tiff")


def test_exif_does_not_turn_an_image(tmp_path):
    write_image(tmp_path / "a.jpg", RGB)
    plain = (tmp_path / "a.jpg").read_bytes()
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 6, 0)
    (tmp_path / "b.jpg").write_bytes(
        plain[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + plain[2:]
    )
    assert cv2.imread(str(tmp_path / "b.jpg")).shape == (48, 32, 3)
    assert np.array_equal(read_image(tmp_path / "b.jpg"), read_image(tmp_path / "a.jpg"))
