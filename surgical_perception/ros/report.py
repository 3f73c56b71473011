"""What a node did with each frame and what is wrong, for /diagnostics and the log."""

import math
import re
import statistics
import threading
import time
from collections import Counter, deque
from dataclasses import dataclass

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

DROP_CAUSES = ("superseded", "unpaired", "encoding", "size", "short_data", "undecodable", "inference")
_WINDOW_S = 5.0  # of the rates, and of a passing problem
_FORGOTTEN_S = 60.0  # after which a problem that returns is logged again


@dataclass(frozen=True)
class Problem:
    text: str
    level: bytes
    expires_at: float
    cause: str


class Report:
    """Safe to use from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._facts: dict[str, str] = {}
        self._problems: dict[str, Problem] = {}
        self._logged: dict[str, float] = {}  # when each cause was last seen
        self._timings: deque[tuple[float, float]] = deque(maxlen=100)
        self._earlier_counts: deque[tuple[float, Counter[str]]] = deque([(time.monotonic(), Counter())])

    def count(self, *events: str) -> None:
        """Each "received" frame is later counted once more: "published", "idle", or one of DROP_CAUSES."""
        with self._lock:
            self._counts.update(events)

    def count_published(self, latency_s: float, age_s: float) -> None:
        with self._lock:
            self._counts["published"] += 1
            self._timings.append((latency_s, age_s))

    def set_fact(self, name: str, value: object) -> None:
        with self._lock:
            self._facts[name] = str(value)

    def set_problem(
        self,
        subject: str,
        text: str | None,
        level: bytes = DiagnosticStatus.WARN,
        passing: bool = False,
        cause: str | None = None,
    ) -> None:
        """It holds until `text` is None or, if it is `passing`, for a few seconds.

        It is logged once for each `cause`, which by default is its text without the numbers.
        """
        with self._lock:
            if text is None:
                self._problems.pop(subject, None)
                return
            expires_at = time.monotonic() + _WINDOW_S if passing else math.inf
            self._problems[subject] = Problem(text, level, expires_at, cause or re.sub(r"[0-9]+", "", text))

    def summarize(self, calm_message: str) -> tuple[DiagnosticStatus, list[Problem]]:
        """The status, and those of its problems that the log has not had yet."""
        now = time.monotonic()
        with self._lock:
            problems = self._problems
            # A passing problem is shown at least once, however long the period is.
            self._problems = {key: problem for key, problem in problems.items() if problem.expires_at > now}
            values = {**self._facts, **self._frame_counts(), **self._rates(now), **self._median_timings()}
            news = self._take_news(problems, now)
        worst_first = sorted(problems.values(), key=lambda problem: problem.level, reverse=True)
        status = DiagnosticStatus(
            level=worst_first[0].level if problems else DiagnosticStatus.OK,
            message=" | ".join(problem.text for problem in worst_first) or calm_message,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        return status, news

    def _frame_counts(self) -> dict[str, int]:
        counts = self._counts
        dropped = sum(counts[cause] for cause in DROP_CAUSES)
        return {
            **{f"frames_{event}": counts[event] for event in ("received", "published", "idle")},
            "frames_dropped": dropped,
            "frames_pending": counts["received"] - counts["published"] - counts["idle"] - dropped,
            **{f"dropped_{cause}": counts[cause] for cause in DROP_CAUSES},
            "time_jumps": counts["time_jump"],
        }

    def _rates(self, now: float) -> dict[str, str]:
        while len(self._earlier_counts) > 1 and self._earlier_counts[0][0] < now - _WINDOW_S:
            self._earlier_counts.popleft()
        then, earlier = self._earlier_counts[0]
        self._earlier_counts.append((now, self._counts.copy()))
        return {
            name: f"{(self._counts[event] - earlier[event]) / (now - then):.1f}"
            for name, event in (("input_hz", "received"), ("output_hz", "published"))
        }

    def _median_timings(self) -> dict[str, str]:
        columns = zip(("latency_ms", "age_ms"), zip(*self._timings, strict=True), strict=False)
        return {name: f"{1000 * statistics.median(column):.1f}" for name, column in columns}

    def _take_news(self, problems: dict[str, Problem], now: float) -> list[Problem]:
        news = [problem for problem in problems.values() if problem.cause not in self._logged]
        recent = {cause: at for cause, at in self._logged.items() if at > now - _FORGOTTEN_S}
        self._logged = recent | {problem.cause: now for problem in problems.values()}
        return news
