"""How torch's threads wait for work. Importing this loads no torch."""

import os


def spin_briefly() -> None:
    """Call it before torch loads. A setting of the user's wins.

    By default they spin for milliseconds, which beside another busy process is up to 50 times slower.
    Not spinning at all is half as fast on idle cores.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
