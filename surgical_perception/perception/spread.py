"""Chooses points that cover the image."""

import numpy as np


def spread_evenly(
    points: np.ndarray,
    scores: np.ndarray,
    count: int,
    size: tuple[int, ...],
    present: np.ndarray | None = None,
) -> np.ndarray:
    """The indices of up to `count` points, best first. Each region gets one before any gets a second.

    Points that are `present` already count towards their regions.
    """
    present = points[:0] if present is None else present
    side = np.sqrt(size[0] * size[1] / max(count + len(present), 1))
    columns = int(size[1] / side) + 2

    def regions_of(xy: np.ndarray) -> np.ndarray:
        x, y = (xy.clip(min=0) / side).astype(np.intp).T
        return y * columns + x

    best_first = np.argsort(-scores)
    regions = regions_of(points.take(best_first, axis=0))
    by_region = _stable_order(regions)
    sorted_regions = regions[by_region]
    taken = np.bincount(regions_of(present), minlength=regions.max(initial=0) + 1)
    place = np.empty_like(regions)
    place[by_region] = np.arange(len(regions)) - np.searchsorted(sorted_regions, sorted_regions)
    return best_first[np.sort(_stable_order(place + taken[regions])[:count])]


def _stable_order(counts: np.ndarray) -> np.ndarray:
    # NumPy sorts types of up to 16 bits by radix, ten times faster.
    return np.argsort(counts.astype(np.min_scalar_type(counts.max(initial=0))), kind="stable")
