import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surgical_perception.evaluation.depth_metrics import depth_metrics, shape_error
from surgical_perception.evaluation.sgbm import checked_disparity
from surgical_perception.sources import open_source
from surgical_perception.sources.rendered import BASELINE_M, RenderedSource


def test_the_five_metrics_by_hand():
    truth = np.array([0.05, 0.1, 0.2, np.nan, 0.0, 0.08])
    estimate = np.array([0.055, 0.07, 0.01, 0.01, 0.01, np.nan])
    metrics = depth_metrics(estimate, truth, median_scaling=False)
    assert metrics.abs_rel == pytest.approx((0.1 + 0.3) / 2)
    assert metrics.sq_rel_mm == pytest.approx((25 / 50 + 900 / 100) / 2)
    assert metrics.rmse_mm == pytest.approx(np.sqrt((25 + 900) / 2))
    assert metrics.rmse_log == pytest.approx(np.sqrt((np.log(1.1) ** 2 + np.log(0.7) ** 2) / 2))
    assert (metrics.delta, metrics.coverage) == (0.5, pytest.approx(2 / 3))


@settings(derandomize=True, deadline=None)
@given(st.floats(1e-3, 1e3), st.integers(0, 999))
def test_median_scaling_hides_any_scale(scale, seed):
    truth, estimate = np.random.default_rng(seed).uniform(0.02, 0.14, (2, 50))
    assert depth_metrics(estimate * scale, truth).abs_rel == pytest.approx(
        depth_metrics(estimate, truth).abs_rel
    )


def test_the_shape_error_forgives_the_height_of_the_relief_and_nothing_else():
    truth = np.array([0.04, 0.05, 0.1, 0.05, np.nan])
    assert shape_error(1 / (3 / truth + 40), truth) == pytest.approx(0, abs=1e-9)
    assert shape_error(np.ones(5), truth) == pytest.approx((6.25 + 1.25 + 8.75 + 1.25) / 4 / 18.75)
    assert shape_error(np.roll(truth[:4], 1), truth[:4]) > 0.15


def test_the_sgbm_reference_reaches_a_real_heart_that_is_close_to_the_lens(data):
    pair = open_source(data / "stereo_video/hamlyn_heart", stereo=True).first
    disparity = checked_disparity(pair.image, pair.right)
    assert np.isfinite(disparity).mean() > 0.3 and 70 < np.nanmedian(disparity) < 100
    assert np.isnan(checked_disparity(pair.image, pair.right[::-1].copy())).all()


def test_the_sgbm_reference_is_right_despite_a_vertical_error():
    source = RenderedSource(width=320, height=256, stereo=True)
    frame = next(iter(source))
    disparity = checked_disparity(frame.image, np.roll(frame.right, 2, axis=0))
    error = np.abs(disparity - source.calibration.K[0, 0] * BASELINE_M / frame.depth_m)
    assert np.isfinite(error).mean() > 0.7
    assert np.nanmedian(error) < 0.25
