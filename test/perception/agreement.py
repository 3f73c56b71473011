"""Whether two results are the same, but for rounding."""

import numpy as np


def assert_same_map(expected, actual):
    assert (np.isnan(expected) != np.isnan(actual)).mean() < 0.01
    assert np.nanpercentile(np.abs(actual / expected - 1), 95) < 0.005


def assert_same_points(expected, actual, values, tolerance):
    """For most points of the one, the other has a point there too, with the same value."""
    distances = np.linalg.norm(expected[:, None] - actual, axis=2)
    shared = distances.min(1) < 0.2
    assert shared.mean() > 0.6
    assert np.nanmedian(np.abs(values[0] - values[1][distances.argmin(1)])[shared]) < tolerance
