"""What the checks found in a frame. Python, the command line and the nodes all show this one record."""

import math
from dataclasses import dataclass
from typing import Literal

Cause = Literal[
    "blind",
    "no_signal",
    "packed",
    "one_image",
    "frozen",
    "swapped",
    "rectified_twice",
    "stale",
    "no_parallax",
    "rows_apart",
]


@dataclass(frozen=True)
class Check:
    vertical_px: float = math.nan  # The median vertical distance of the eyes' matches.
    scale_doubt: float = math.nan  # That over their parallax: how far depth may be off.
    cause: Cause | None = None  # Of the problem or the warning. It stays the same while their numbers change.
    problem: str | None = None  # Why depth is withheld, and the fix.
    warning: str | None = None

    @property
    def swapped(self) -> bool:
        return self.cause == "swapped"

    @property
    def allows_metres(self) -> bool:
        """A frame that shows nothing has no problem to fix, and no depth either."""
        return self.problem is None and self.cause not in ("blind", "no_signal")

    @property
    def allows_disparity(self) -> bool:
        """Matches stay right when only their scale is in doubt."""
        return self.allows_metres or self.cause == "stale"
