"""Unlabelled real images for training, from folders of stills and videos."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from surgical_perception.errors import UserError
from surgical_perception.sources import open_source
from surgical_perception.sources.images import find_images, read_image

VIDEO_SUFFIXES = (".avi", ".mkv", ".mov", ".mp4", ".mpg", ".webm")
LONGEST_SIDE_PX = 640


def read_stills(places: Sequence[Path], hold_out: Sequence[Path] = ()) -> Iterator[np.ndarray]:
    """Every image under `places` and a frame a second of every video, but for those in `hold_out`."""
    for place in places:
        files = [place]
        if place.is_dir():
            videos = sorted(file for file in place.rglob("*") if file.suffix.lower() in VIDEO_SUFFIXES)
            files = find_images(place, recursive=True) + videos
        if not files:
            raise UserError(f"{place} holds no images or videos; give a folder that does")
        for file in files:
            if not any(file.resolve().is_relative_to(path.resolve()) for path in hold_out):
                yield from map(_limited, _images_of(file))


def _images_of(file: Path) -> Iterator[np.ndarray]:
    if file.suffix.lower() in VIDEO_SUFFIXES:
        video = open_source(file)
        yield from (frame.image for frame in islice(video, 0, None, max(1, round(video.rate_hz))))
    else:
        yield read_image(file)


def _limited(image: np.ndarray) -> np.ndarray:
    scale = LONGEST_SIDE_PX / max(image.shape)
    return image if scale >= 1 else cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
