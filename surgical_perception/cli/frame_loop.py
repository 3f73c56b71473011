"""A command's pass over a source."""

import time
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from surgical_perception.cli.display import with_progress
from surgical_perception.perception.pipeline import Pipeline
from surgical_perception.perception.result import Result
from surgical_perception.runtime.device import describe_device
from surgical_perception.runtime.threads import choose_threads
from surgical_perception.sources import Frame


class Frames(Iterable[Frame], Protocol):
    @property
    def frame_count(self) -> int | None: ...


def result_of(frame: Frame, pipeline: Pipeline, stereo: bool, fields: Collection[str]) -> Result:
    pipeline.calibration = frame.rig if stereo else frame.calibration
    return pipeline.run(frame.image, frame.right if stereo else None, fields)


def each_result(
    source: Frames, pipeline: Pipeline, stereo: bool, fields: Collection[str]
) -> Iterator[tuple[Frame, Result]]:
    """With a progress bar. At the end it prints the rate, without the first frame and its warm-up."""
    choose_threads(for_mono_network="depth" in fields and not stereo)
    frames = with_progress(_read_ahead(source), describe_device(pipeline.device), source.frame_count)
    count, first_done_s = 0, 0.0
    for count, frame in enumerate(frames, start=1):
        yield frame, result_of(frame, pipeline, stereo, fields)
        if count == 1:
            first_done_s = time.monotonic()
    if count > 1:
        print(f"{count} frames at {(count - 1) / (time.monotonic() - first_done_s):.2f} a second")


def _read_ahead(source: Frames) -> Iterator[Frame]:
    """Decodes the next frame while the caller works on this one."""
    frames = iter(source)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = reader.submit(next, frames, None)
            yield frame
