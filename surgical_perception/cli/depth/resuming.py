"""Going on where an interrupted run stopped, with its poses' origin."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from surgical_perception.cli.depth.journal import Entry
from surgical_perception.cli.depth.writer import DepthWriter
from surgical_perception.cli.findings import Findings
from surgical_perception.perception.result import Result
from surgical_perception.sources import Frame, Source

_BRIDGE_FRAMES = 3


class Remainder:
    """The frames of a source that are not finished yet."""

    def __init__(
        self, source: Source, writer: DepthWriter, findings: Findings, run: Callable[[Frame], Result]
    ) -> None:
        """`run` is shown the last finished frames again, which gives the checks and the pose their past."""
        self._writer, self._frames = writer, iter(source)
        seen_again = self._pass_finished(findings)
        self.frame_count = source.frame_count and source.frame_count - writer.count
        if writer.count:
            writer.begin()
        # If the pose is not found again, there is none: the path must not jump to another origin.
        self._posed_part = writer.part if any(entry.pose for entry, _ in seen_again) else None
        self._to_origin: np.ndarray | None = None
        for entry, frame in seen_again:
            pose = run(frame).pose
            if entry.pose and pose is not None:
                self._to_origin = np.array(entry.pose) @ np.linalg.inv(pose)

    def __iter__(self) -> Iterator[Frame]:
        return self._frames

    def in_first_origin(self, frame: Frame, result: Result) -> Result:
        if result.pose is None or self._writer.part_of(frame) != self._posed_part:
            return result
        return replace(result, pose=None if self._to_origin is None else self._to_origin @ result.pose)

    def _pass_finished(self, findings: Findings) -> list[tuple[Entry, Frame]]:
        """Returns the last few that had a pose, and the very last."""
        posed: deque[tuple[Entry, Frame]] = deque(maxlen=_BRIDGE_FRAMES)
        last = []
        for entry, frame in zip(self._writer.finished_entries(), self._frames, strict=False):
            if not self._writer.keep(frame, entry):
                self._frames = chain([frame], self._frames)
                break
            findings.note(entry.name, entry.check)
            last = [] if entry.pose else [(entry, frame)]
            if entry.pose:
                posed.append((entry, frame))
        return [(entry, frame) for entry, frame in (*posed, *last) if entry.part == self._writer.part]
