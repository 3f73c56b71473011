"""The size that a network sees."""

import math

SIDE_MULTIPLE_PX = 32


def working_size(shape: tuple[int, ...], working_px: int) -> tuple[int, int]:
    """Height and width in multiples of 32. A larger image shrinks to about 0.8 * `working_px`**2 pixels."""
    scale = min(1, working_px * math.sqrt(0.8 / (shape[0] * shape[1]))) / SIDE_MULTIPLE_PX
    rows, columns = (max(2, math.ceil(side * scale - 0.3)) for side in shape[:2])
    return rows * SIDE_MULTIPLE_PX, columns * SIDE_MULTIPLE_PX
