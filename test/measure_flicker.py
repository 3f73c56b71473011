"""How much mono depth changes from frame to frame on real clips, alone and steadied.

Usage: python test/measure_flicker.py CLIP...
"""

import sys
from itertools import islice

import numpy as np

from surgical_perception import MonoDepth
from surgical_perception.runtime.memory import reuse_freed_memory
from surgical_perception.sources import open_source

FRAMES = 80


def changes(depths):
    return np.nanmean(np.abs(depths[1:] / depths[:-1] - 1), axis=(1, 2))


def measure(model, clip):
    images = [frame.image for frame in islice(open_source(clip), FRAMES)]
    motion = np.abs(np.diff([image[::4, ::4].astype(float) for image in images], axis=0)).mean((1, 2, 3))
    quiet = motion <= np.quantile(motion, 0.25)
    alone = np.array([model.alone(image)[::4, ::4] for image in images])
    model.reset()
    steady = np.array([model(image).depth[::4, ::4] for image in images])
    print(
        f"{clip}: in the quietest quarter {changes(alone)[quiet].mean():.2%} alone and "
        f"{changes(steady)[quiet].mean():.2%} steadied; in all frames {changes(alone).mean():.2%} and "
        f"{changes(steady).mean():.2%}; at most {np.nanmax(np.abs(steady / alone - 1)):.2%} apart"
    )


if __name__ == "__main__":
    reuse_freed_memory()
    model = MonoDepth()
    for clip in sys.argv[1:]:
        measure(model, clip)
