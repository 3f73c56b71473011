"""Videos as recorders and editors leave them."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from surgical_perception import UserError
from surgical_perception.sources.video import VideoSource


def write(path, ticks=range(20), codec="mpeg4", sound_s=0, **options):
    """A frame at each tick of 0.1 s. Red counts the frames, and the noise gives each some bytes."""
    pixels = np.empty((32, 48, 3), np.uint8)
    with av.open(str(path), "w", options=options) as container:
        video = container.add_stream(codec, 10, width=48, height=32, options={"qmax": "2"})
        sound = container.add_stream("pcm_s16le", 8000, layout="mono") if sound_s else None
        for index, tick in enumerate(ticks):
            pixels[:16] = (10 * index, 0, 90)
            pixels[16:] = np.random.default_rng(index).integers(0, 256, (16, 48, 3))
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, 10)
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
        for tenth in range(10 * sound_s):
            samples = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", "mono")
            samples.sample_rate, samples.pts = 8000, 800 * tenth
            container.mux(sound.encode(samples))
    return path


def numbers(frames):
    return [round(frame.image[4, 4, 0] / 10) for frame in frames]


def test_a_trimmed_clip_gives_its_frames(data):
    source = VideoSource(data.parent / "inputs/trimmed_video/clip.mp4")
    assert len(list(source)) == source.frame_count == 12


def test_a_tag_that_is_not_utf_8_is_no_damage(tmp_path):
    path = write(tmp_path / "a.mkv")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert numbers(VideoSource(path)) == list(range(20))


def test_an_edit_list_hides_frames(tmp_path):
    source = VideoSource(write(tmp_path / "a.mp4", range(-8, 12)))
    assert numbers(source) == list(range(8, 20)) and source.frame_count == 12
    assert next(iter(source)).time_s == 0


@pytest.mark.parametrize("name", ["a.mkv", "a.mov", "a.avi"])
def test_longer_sound_is_no_damage(tmp_path, name):
    source = VideoSource(write(tmp_path / name, sound_s=5))
    assert numbers(source) == list(range(20)) and source.frame_count == 20


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.avi"])
def test_a_varying_rate_keeps_its_times(tmp_path, name):
    ticks = [0, 1, 2, 3, 20, 21, 50]
    frames = list(VideoSource(write(tmp_path / name, ticks)))
    assert numbers(frames) == list(range(7))
    np.testing.assert_allclose([frame.time_s for frame in frames], np.array(ticks) / 10)


def test_only_wanted_frames_come(tmp_path):
    frames = list(VideoSource(write(tmp_path / "a.mp4")).frames({3, 17}))
    assert numbers(frames) == [3, 17] and [frame.name for frame in frames] == ["000003", "000017"]


@pytest.mark.parametrize(
    ("name", "count", "whole", "into_frame"),
    [
        ("a.mp4", 20, 19, 0),
        ("a.mp4", 20, 12, 99),
        ("a.avi", 20, 19, 99),
        ("a.avi", 20, 9, 0),
        ("a.mkv", 8, 4, 99),
    ],
)
def test_a_truncated_video_gives_its_whole_frames_and_then_an_error(tmp_path, name, count, whole, into_frame):
    file = write(tmp_path / name, range(count), **({"movflags": "faststart"} if name == "a.mp4" else {}))
    with av.open(str(file)) as container:
        end = list(container.demux())[whole].pos + into_frame
    file.write_bytes(file.read_bytes()[:end])
    frames = []
    with pytest.raises(UserError, match=f"cut short or damaged: it ends after {whole} of {count} frames"):
        frames.extend(VideoSource(file))
    assert numbers(frames) == list(range(whole))


def test_interlaced_rows_are_kept_apart(tmp_path):
    pixels = np.zeros((32, 48, 3), np.uint8)
    pixels[::2] = 200
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream(
            "libx264", 10, width=48, height=32, options={"flags": "+ildct", "qp": "1"}
        )
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")), *stream.encode(None)])
    (frame,) = VideoSource(tmp_path / "a.mkv")
    np.testing.assert_allclose(frame.image, pixels, atol=4)


def test_rotation_is_ignored(tmp_path):
    file = write(tmp_path / "a.mp4")
    content = bytearray(file.read_bytes())
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, 0, 65536, 0, -65536, 0)
    file.write_bytes(content)
    with av.open(str(file)) as container:
        assert next(container.decode()).rotation == -90
    assert next(iter(VideoSource(file))).image.shape == (32, 48, 3)


def test_a_playlist_opens_no_other_file(tmp_path):
    write(tmp_path / "a.ts", codec="libx264")
    assert len(list(VideoSource(tmp_path / "a.ts"))) == 20
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.ts\n")
    (tmp_path / "list.m3u8").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\na.ts\n#EXT-X-ENDLIST\n"
    )
    for name in ("list.mp4", "list.m3u8"):
        with pytest.raises(UserError, match="not a video"):
            VideoSource(tmp_path / name)


@pytest.mark.parametrize("size", [(20000, 32), (12000, 12000), (20000, 20000)])
def test_a_huge_video_is_refused_from_its_header(tmp_path, size):
    file = tmp_path / "a.avi"
    with av.open(str(file), "w") as container:
        stream = container.add_stream("mjpeg", 10, width=48, height=32, pix_fmt="yuvj420p")
        container.mux(stream.encode(av.VideoFrame(48, 32, "yuvj420p")))
    content = file.read_bytes().replace(struct.pack("<II", 48, 32), struct.pack("<II", *size))
    file.write_bytes(content.replace(struct.pack(">HH", 32, 48), struct.pack(">HH", *size[::-1])))
    with pytest.raises(UserError, match="8192 px a side"):
        VideoSource(file)
