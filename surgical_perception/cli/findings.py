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
        failed = [cause for cause, (_, check) in self._first.items() if not check.allows_metres]
        problems = [cause for cause in failed if self._first[cause][1].problem]
        blank = [cause for cause in failed if cause not in problems]
        if problems or len(failed) == len(self._first):
            raise UserError(". ".join(self._explain(cause) for cause in problems + blank))
        for cause in blank:
            print(f"warning: {self._count(cause)}", file=sys.stderr)

    def _explain(self, cause: Cause | None) -> str:
        name, check = self._first[cause]
        return f"{self._count(cause)}, first {name}: {check.problem or check.warning}"

    def _count(self, cause: Cause | None) -> str:
        frames = "1 frame" if self._counts[cause] == 1 else f"{self._counts[cause]} frames"
        return f"{frames} of {self._source} got no {self._result}"
