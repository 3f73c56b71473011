"""Unlabelled real images for training, from folders of stills and from recordings."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch

from surgical_perception.errors import UserError
from surgical_perception.sources import is_recording, open_source
from surgical_perception.sources.folder import VIDEO_SUFFIXES
from surgical_perception.sources.images import find_images
from surgical_perception.sources.render.textures import training_tiles

LONGEST_SIDE_PX = 640
_MOST_TEXTURE_STILLS = 400


def read_stills(places: Sequence[Path], hold_out: Sequence[Path] = ()) -> Iterator[np.ndarray]:
    """Every image under `places` and a frame a second of every recording, but for those in `hold_out`."""
    skipped = {path.resolve() for path in hold_out}
    for place in places:
        sources = list(_sources_under(place))
        if not sources:
            raise UserError(f"{place} holds no images, videos or bags; give a folder that does")
        for path in sources:
            if not skipped & {path.resolve(), *path.resolve().parents}:
                source = open_source(path)
                frames = islice(source, 0, None, max(1, round(source.rate_hz)))
                yield from (_limited(frame.image) for frame in frames)


def texture_tiles(
    places: Sequence[Path], hold_out: Sequence[Path], seed: int, device: torch.device
) -> torch.Tensor:
    """For rendered scenes. They are cut from evenly spaced stills, of which there may be hours."""
    kept: list[np.ndarray] = []
    spacing = 1
    for index, still in enumerate(read_stills(places, hold_out)):
        if index % spacing == 0:
            kept.append(still)
        if len(kept) > _MOST_TEXTURE_STILLS:
            kept, spacing = kept[::2], 2 * spacing
    return training_tiles(kept, seed, device)


def _sources_under(place: Path) -> Iterator[Path]:
    if not place.is_dir() or is_recording(place):
        yield place
        return
    yield from find_images(place)
    for path in sorted(place.iterdir()):
        if not path.name.startswith(".") and (path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES):
            yield from _sources_under(path)


def _limited(image: np.ndarray) -> np.ndarray:
    scale = LONGEST_SIDE_PX / max(image.shape)
    return image if scale >= 1 else cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
