"""Frames from a video file, as they are stored: not turned, scaled or deinterlaced."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from surgical_perception.camera.limits import MAX_SIDE_PX
from surgical_perception.errors import UserError
from surgical_perception.sources.frame import Frame, Recording

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

# FFmpeg decodes a frame while it opens a file, so it needs the limit before we can see the size.
_DECODER_OPTIONS = {"max_pixels": str(MAX_SIDE_PX**2)}
# With no protocol allowed, a playlist cannot open other files or the network.
_OPEN_OPTIONS = {"protocol_whitelist": "none", **_DECODER_OPTIONS}
_TEXT_CODECS = ("ansi", "bintext", "idf", "xbin")  # FFmpeg would play a text file, as art.
# Of other formats FFmpeg guesses the length, from the bytes that are there.
_FORMATS_WITH_LENGTH = ("asf", "avi", "flv", "matroska", "mov", "mxf")
_LENGTH_TOLERANCE_S = 0.5  # The last frame's duration is often not stored.
_UNKNOWN_AVI_COUNT = 2**30  # The frame count that FFmpeg states when it writes to a pipe.


class VideoSource(Recording):
    """`frame_count` is exact for MP4, and otherwise the stated length times the rate."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as (container, stream):
            # A raw stream's average is FFmpeg's default, whereas the guess is from the codec's header.
            rate = (_states_length(container) and stream.average_rate) or stream.guessed_rate
            if not rate:
                raise UserError(f"the video {path} states no frame rate; encode it again with ffmpeg")
            self.rate_hz = float(rate)
            self.frame_count = _stated_count(container, stream, self.rate_hz) or None

    def __iter__(self) -> Iterator[Frame]:
        return self.frames()

    def frames(self, wanted: Container[int] | None = None) -> Iterator[Frame]:
        """Frames that are not `wanted` are decoded, as later ones depend on them, but not converted."""
        from av.video.reformatter import VideoReformatter

        converter, first_s = VideoReformatter(), None
        for index, picture in enumerate(self._pictures()):
            # Raw streams have no times of their own.
            time_s = index / self.rate_hz if picture.time is None else picture.time
            first_s = time_s if first_s is None else first_s
            if wanted is None or index in wanted:
                rgb = converter.reformat(picture, format="rgb24", interpolation="BICUBIC").to_ndarray()
                yield Frame(np.ascontiguousarray(rgb, np.uint8), time_s - first_s, f"{index:06d}")

    def _pictures(self) -> Iterator[VideoFrame]:
        import av

        count = 0
        with self._open() as (container, stream):
            try:
                for picture in _decode(container, stream, self.rate_hz):
                    picture.time_base = stream.time_base  # PyAV 17 gives the last frames none.
                    yield picture
                    count += 1
            except (av.FFmpegError, EOFError, OSError) as error:
                raise self._cut_short(count) from error
        if not count:
            raise self._cut_short(count)

    def _cut_short(self, count: int) -> UserError:
        return UserError(
            f"the video {self._path} is cut short or damaged: it ends after {count} of "
            f"{self.frame_count or 'its'} frames; copy it again"
        )

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, VideoStream]]:
        import av

        unusable = UserError(f"cannot open {self._path}: it is cut short, damaged or not a video")
        try:
            file = self._path.open("rb")
        except OSError as error:
            raise UserError(f"cannot read the video {self._path}: {error.strerror}") from error
        # Before 19, which needs Python 3.11, PyAV must be told to put up with tags that are not UTF-8.
        lenient: Any = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
        with file:
            try:
                container = av.open(file, "r", options=_OPEN_OPTIONS, **lenient)
            except (av.FFmpegError, OSError) as error:
                raise unusable from error
            with container:
                stream = next(iter(container.streams.video), None)
                if stream is None or not stream.codec_context or stream.codec_context.name in _TEXT_CODECS:
                    raise unusable
                self._check_size(stream.codec_context.width, stream.codec_context.height)
                stream.codec_context.options = dict(_DECODER_OPTIONS)
                stream.codec_context.thread_type = "AUTO"
                yield container, stream

    def _check_size(self, width: int, height: int) -> None:
        if max(width, height) > MAX_SIDE_PX:
            raise UserError(
                f"the video {self._path} is {width}x{height}; shrink it to at most {MAX_SIDE_PX} px a side"
            )
        if not width:  # FFmpeg forgets a size that it refuses.
            raise UserError(
                f"the video {self._path} is cut short, or larger than {MAX_SIDE_PX} px a side; "
                "copy it again, or shrink it"
            )


def _decode(container: InputContainer, stream: VideoStream, rate_hz: float) -> Iterator[VideoFrame]:
    """After the last whole frame, it raises EOFError if the file ends before its header says."""
    import av

    end_s, has_begun = 0.0, False
    # A container's length is that of its longest stream, which may be the sound.
    for packet in container.demux():
        if packet.is_corrupt and _states_length(container):  # only a part of it is there
            yield from stream.decode(None)
            raise EOFError
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None:
            end_s = max(end_s, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream and packet.size:
            try:
                pictures = stream.decode(packet)
            except av.InvalidDataError:
                if has_begun:
                    raise
                continue  # A capture of a live stream starts before its first key frame.
            has_begun = has_begun or bool(pictures)
            yield from pictures
    yield from stream.decode(None)
    if _ends_early(container, stream, end_s, rate_hz):
        raise EOFError


def _ends_early(container: InputContainer, stream: VideoStream, end_s: float, rate_hz: float) -> bool:
    if _format_of(container) == "mov":  # Its index has the place of every frame.
        last_byte = max((entry.pos + entry.size for entry in stream.index_entries), default=0)
        return last_byte > (container.size or last_byte)
    if not _states_length(container):
        return False
    length_s = _length_s(container, stream)
    return length_s - end_s > max(min(_LENGTH_TOLERANCE_S, length_s / 4), 2 / rate_hz)


def _stated_count(container: InputContainer, stream: VideoStream, rate_hz: float) -> int:
    """0 if it is unknown."""
    if _format_of(container) == "mov" and stream.frames:  # That count includes frames that an edit hides.
        return sum(not entry.is_discard for entry in stream.index_entries)
    # Matroska has the pictures' own length only as a tag.
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return round((3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])) * rate_hz)
    return round(_length_s(container, stream) * rate_hz)


def _length_s(container: InputContainer, stream: VideoStream) -> float:
    """Of the pictures, or else of the longest stream. 0 if it is unknown."""
    import av

    if _format_of(container) == "avi" and stream.time_base:
        # FFmpeg shortens a truncated AVI's duration to fit the file, but not its count.
        return 0 if stream.frames == _UNKNOWN_AVI_COUNT else float(stream.frames * stream.time_base)
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base


def _states_length(container: InputContainer) -> bool:
    return _format_of(container) in _FORMATS_WITH_LENGTH


def _format_of(container: InputContainer) -> str:
    """mov stands for MP4 too, and matroska for WebM."""
    return container.format.name.partition(",")[0]
