"""Whether mono depth puts real instruments in front of the tissue beside them, for want of their true depth.

Usage: python test/measure_outlines.py STILLS MASKS WEIGHTS OPERATION...
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from surgical_perception import MonoDepth
from surgical_perception.runtime.memory import reuse_freed_memory
from surgical_perception.sources.masked_stills import find_masked_stills, of_operations


def outline_steps(depth, is_instrument):
    """Along the outlines, the depth just outside over that just inside, each within 1/80 of the width."""
    side = 2 * (depth.shape[1] // 80) + 1

    def mean_nearby(where):
        known = (where & np.isfinite(depth)).astype(np.float32)
        total, share = (cv2.blur(x, (side, side)) for x in (np.nan_to_num(depth) * known, known))
        return total / np.where(share > 0.3, share, np.nan)

    steps = mean_nearby(~is_instrument) / mean_nearby(is_instrument)
    return steps[np.isfinite(steps)]


if __name__ == "__main__":
    reuse_freed_memory()
    stills, masks, weights, *operations = sys.argv[1:]
    model = MonoDepth(weights=weights)
    chosen = of_operations(find_masked_stills(Path(stills), Path(masks)), tuple(operations))
    pairs = (still.read() for still in chosen)
    steps = np.concatenate([outline_steps(model.alone(image), mask > 0) for image, mask in pairs])
    print(
        f"nearer on {(steps > 1).mean():.1%} of the outlines; the median step is {np.median(steps) - 1:.1%}"
    )
