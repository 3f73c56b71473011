"""The chessboard as the user describes it."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from surgical_perception.errors import UserError

MIN_CORNERS, MAX_CORNERS = 3, 50


@dataclass(frozen=True)
class Board:
    columns: int  # of inner corners, where four squares meet
    rows: int
    square_m: float

    @classmethod
    def parse(cls, corners: str, square_mm: float) -> Board:
        """From the values of --board and --square-mm."""
        match = re.fullmatch(r"\s*(\d{1,3})\s*[x\u00d7,]\s*(\d{1,3})\s*", corners, re.IGNORECASE)
        if not match or not all(MIN_CORNERS <= int(count) <= MAX_CORNERS for count in match.groups()):
            raise UserError(
                f"--board must count the inner corners along each side, {MIN_CORNERS} to {MAX_CORNERS}, "
                f"such as 11x8 for 12 by 9 squares, not {corners!r}"
            )
        if not 0.2 <= square_mm <= 200:
            raise UserError(f"--square-mm must be a square's side in mm, 0.2 to 200, not {square_mm:g}")
        return cls(int(match[1]), int(match[2]), square_mm / 1000)

    def __str__(self) -> str:
        return f"{self.columns}x{self.rows}"

    def grid(self) -> np.ndarray:
        """The corners (N, 3) row by row, in squares."""
        rows, columns = np.mgrid[: self.rows, : self.columns].reshape(2, -1)
        return np.column_stack([columns, rows, np.zeros_like(rows)]).astype(np.float32)
