"""16-bit samples as 8-bit ones."""

import cv2
import numpy as np
from numpy.typing import NDArray

_SENSOR_BITS = (8, 10, 12, 14, 16)


def to_8_bits(samples: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """The top 8 of the bits in use, which no format states: drivers leave 10, 12 or 14 bits unshifted."""
    if samples.shape[2:] == (4,):  # Alpha has a range of its own, so it is dropped.
        colours = cv2.cvtColor(np.require(samples, np.uint16, ["C", "A"]), cv2.COLOR_RGBA2RGB)
        samples = np.asarray(colours, np.uint16)
    peak = int(samples.max())
    bits = next(bits for bits in _SENSOR_BITS if peak < 2**bits)
    if bits < 16 and _is_widened(samples[::8, ::8]):
        bits = 16
    narrow = np.empty(samples.shape, np.uint8)
    np.right_shift(samples, bits - 8, out=narrow, casting="unsafe")
    return narrow


def _is_widened(samples: NDArray[np.uint16]) -> bool:
    """A dark 8-bit image that was widened has nothing of its own in the low byte."""
    high, low = np.divmod(samples, 256)
    return bool(low.min() == low.max() or np.array_equal(low, high))
