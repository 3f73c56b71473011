"""Frames from files: images or videos, of one eye or two."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import NoReturn

from surgical_perception.camera.calibration_files import holds_calibration
from surgical_perception.errors import UserError
from surgical_perception.messages.eye_names import eye_pairs
from surgical_perception.sources.file_pairs import note_left_out, paired_files
from surgical_perception.sources.frame import Frame, Recording
from surgical_perception.sources.images import IMAGE_SUFFIXES, find_images, is_image_name, read_image
from surgical_perception.sources.video import VideoSource

VIDEO_SUFFIXES = (
    *(".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".mxf", ".ts", ".webm", ".wmv"),
)
_COVERAGE_PICTURE = "coverage.png"  # `calibrate` may have written it into the recording's folder.

_log = logging.getLogger(__name__)


def open_files(path: Path) -> Recording:
    """An image, a video, or a folder with images, a video, or two of these that are named left and right."""
    if not path.is_dir():
        return ImageFiles([path]) if is_image_name(path) else VideoSource(path)
    recording = _open_folder(path)
    recording.calibration_path = path if holds_calibration(path) else None
    return recording


def _open_folder(folder: Path) -> Recording:
    entries = {entry.name: entry for entry in sorted(folder.iterdir()) if not entry.name.startswith(".")}
    pairs = [(entries[left], entries[right]) for left, right in eye_pairs(entries).items()]
    folders = [pair for pair in pairs if all(eye.is_dir() and find_images(eye) for eye in pair)]
    videos = [pair for pair in pairs if _is_video(pair[0])]
    if plain := [pair for pair in folders if pair[0].name.lower() == "left"]:
        folders = plain
    if len(found := folders or videos) > 1:
        names = ", ".join(left.name for left, _ in found)
        raise UserError(f"{folder} holds several left eyes ({names}); give each pair a folder of its own")
    if folders:
        return ImageFiles(*paired_files(*map(list_images, folders[0])))
    if videos:
        return VideoPair(*videos[0])
    if (folder / "left").is_dir():
        return ImageFiles(list_images(folder / "left"))
    images = [file for file in find_images(folder) if file.name != _COVERAGE_PICTURE]
    lone_videos = [entry for entry in entries.values() if _is_video(entry)]
    names = ", ".join(video.name for video in lone_videos[:6])
    if images:
        if lone_videos:
            _log.warning(
                f"{folder} holds images, so they are read and not {names}; to read a video, give its file"
            )
        return _open_images(folder, images)
    if len(lone_videos) > 1:
        raise UserError(f"{folder} holds several videos ({names}); give one, or name a pair left and right")
    return VideoSource(lone_videos[0]) if lone_videos else ImageFiles(list_images(folder))


def _open_images(folder: Path, images: list[Path]) -> Recording:
    """If over half of the files come in pairs, as left01.png and right01.png, they are two eyes."""
    partners = eye_pairs({file.name for file in images})
    if 2 * len(partners) <= len(images) / 2:
        return ImageFiles(images)
    lefts = [file for file in images if file.name in partners]
    note_left_out(len(images) - 2 * len(lefts), folder)
    return ImageFiles(lefts, [folder / partners[file.name] for file in lefts])


class ImageFiles(Recording):
    rate_hz = 25.0

    def __init__(self, left: Sequence[Path], right: Sequence[Path] = ()) -> None:
        self._left, self._right, self.frame_count = left, right, len(left)

    def __iter__(self) -> Iterator[Frame]:
        # a.png beside a.jpg must not share a name, or their results would overwrite each other.
        stems_differ = len({file.stem for file in self._left}) == len(self._left)
        for index, file in enumerate(self._left):
            right = read_image(self._right[index]) if self._right else None
            yield Frame(
                read_image(file), index / self.rate_hz, file.stem if stems_differ else file.name, right
            )


class VideoPair(Recording):
    """A video for each eye. They carry no common clock, so they must have the same frames."""

    def __init__(self, left: Path, right: Path) -> None:
        self._names = f"{left} and {right.name}"
        self._videos = first, second = VideoSource(left), VideoSource(right)
        self.rate_hz, self.frame_count = first.rate_hz, first.frame_count
        counts = [first.frame_count, second.frame_count]
        if counts[0] != counts[1] and left.suffix.lower() != ".mp4":  # Other formats' counts are estimates.
            counts = [sum(1 for _ in video) for video in self._videos]
        if counts[0] != counts[1] or abs(first.rate_hz / second.rate_hz - 1) > 0.01:
            self._refuse(
                f"{counts[0]} frames at {first.rate_hz:.4g} Hz and {counts[1]} at {second.rate_hz:.4g} Hz"
            )

    def __iter__(self) -> Iterator[Frame]:
        for left, right in zip_longest(*self._videos):
            if left is None or right is None:
                self._refuse("different lengths")
            yield replace(left, right=right.image)

    def _refuse(self, lengths: str) -> NoReturn:
        raise UserError(
            f"{self._names} have {lengths}, so it is unknown which frames belong together; cut them to the "
            "same frames with `ffmpeg -i IN -vf trim=start_frame=A:end_frame=B -crf 12 OUT`"
        )


def list_images(path: Path) -> list[Path]:
    files = [path] if path.is_file() else find_images(path)
    if not files:
        raise UserError(f"{path} holds no images ({' '.join(IMAGE_SUFFIXES)}); give the folder that has them")
    return files


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()
