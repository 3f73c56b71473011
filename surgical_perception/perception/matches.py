"""What a matcher gives. It has a file of its own so that OpenCV's matchers can give it without torch."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Matches:
    points_a: np.ndarray  # Nx2 float32, x and y
    points_b: np.ndarray
    scores: np.ndarray  # Best first: the chance that a match is within 1 px at the working size.
