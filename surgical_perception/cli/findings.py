"""Tells a command's user what the checks found: each warning once, and at the end what got no result."""

import sys
from collections import Counter

from surgical_perception.errors import UserError
from surgical_perception.perception.checks.verdict import Cause, Check


class Findings:
    def __init__(self, source: str, result: str) -> None:
        """`result` is what a frame may fail to get, such as "depth"."""
        self._source, self._result = source, result
        self._first: dict[Cause | None, tuple[str, Check]] = {}
        self._counts: Counter[Cause | None] = Counter()

    def note(self, frame_name: str, check: Check) -> None:
        if check.warning and check.cause not in self._first:
            print(f"warning: frame {frame_name}: {check.warning}", file=sys.stderr)
        self._first.setdefault(check.cause, (frame_name, check))
        self._counts[check.cause] += 1

    def conclude(self) -> None:
        """Raises UserError if a frame had a problem, or if none had anything to show."""
        without = {cause: first for cause, first in self._first.items() if not first[1].allows_metres}
        lines = [
            f"{self._frames(cause)} of {self._source} got no {self._result}, first {name}: "
            f"{check.problem or check.warning}"
            for cause, (name, check) in sorted(without.items(), key=lambda entry: not entry[1][1].problem)
        ]
        if len(without) == len(self._first) or any(check.problem for _, check in without.values()):
            raise UserError(". ".join(lines))
        for line in lines:
            print(f"warning: {line.partition(', first ')[0]}", file=sys.stderr)

    def _frames(self, cause: Cause | None) -> str:
        return "1 frame" if self._counts[cause] == 1 else f"{self._counts[cause]} frames"
