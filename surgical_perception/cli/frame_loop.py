"""A command's pass over a source."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from surgical_perception.cli.display import track
from surgical_perception.sources import Frame, Source


def each_frame(source: Source, description: str) -> Iterator[Frame]:
    """With a progress bar. At the end it prints the rate, without the first frame and its warm-up."""
    count, first_done_s = 0, 0.0
    for count, frame in enumerate(track(_read_ahead(source), description, source.frame_count), start=1):
        yield frame
        if count == 1:
            first_done_s = time.monotonic()
    if count > 1:
        print(f"{count} frames at {(count - 1) / (time.monotonic() - first_done_s):.2f} a second")


def _read_ahead(source: Source) -> Iterator[Frame]:
    """Decodes the next frame while the caller works on this one."""
    frames = iter(source)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = reader.submit(next, frames, None)
            yield frame
