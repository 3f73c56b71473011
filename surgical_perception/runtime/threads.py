"""How many threads torch has, and how they wait for work. Importing this loads no torch."""

import os
from functools import cache


def spin_briefly() -> None:
    """Call it before torch loads. A setting of the user's wins.

    By default they spin for milliseconds, which beside another busy process is up to 50 times slower.
    Not spinning at all is half as fast on idle cores.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def choose_threads(for_mono_network: bool) -> None:
    """Call it on the thread that runs the pipeline. A setting of the user's wins.

    The matcher's layers are so small that all its threads stall whenever one has to make way for the reading
    and writing of images, so it leaves a core to that. The mono network's large layers gain from every core.
    """
    import cv2
    import torch

    if "OMP_NUM_THREADS" in os.environ:
        return
    usual, all_but_one = _usual_threads(), max(1, cv2.getNumberOfCPUs() - 1)
    count = usual if for_mono_network else min(usual, all_but_one)
    if count != torch.get_num_threads():  # Setting it empties torch's caches.
        torch.set_num_threads(count)


@cache
def _usual_threads() -> int:
    import torch

    return torch.get_num_threads()
