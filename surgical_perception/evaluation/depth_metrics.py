"""The five depth metrics of the Surgical-DINO paper."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from surgical_perception.errors import UserError

MIN_DEPTH_MM, MAX_DEPTH_MM = 0.001, 150.0


@dataclass(frozen=True)
class DepthMetrics:
    abs_rel: float
    sq_rel_mm: float
    rmse_mm: float
    rmse_log: float
    delta: float  # The share within a factor of 1.25.
    coverage: float  # The share of the truth that has an estimate. The others are over that share.


def depth_metrics(
    estimate_m: np.ndarray,
    truth_m: np.ndarray,
    median_scaling: bool = True,
    max_depth_mm: float = MAX_DEPTH_MM,
) -> DepthMetrics:
    estimate, truth = estimate_m.astype(np.float64) * 1000, truth_m.astype(np.float64) * 1000
    scored = (truth > MIN_DEPTH_MM) & (truth < max_depth_mm)
    both = scored & np.isfinite(estimate)
    if not both.any():
        raise UserError(f"no pixel has both an estimate and a true depth below {max_depth_mm:g} mm")
    estimate, truth = estimate[both], truth[both]
    if median_scaling:
        estimate *= np.median(truth) / np.median(estimate)
    estimate = estimate.clip(MIN_DEPTH_MM, max_depth_mm)
    error, log_ratio = estimate - truth, np.log(estimate / truth)
    return DepthMetrics(
        abs_rel=float(np.mean(np.abs(error) / truth)),
        sq_rel_mm=float(np.mean(error**2 / truth)),
        rmse_mm=float(np.sqrt(np.mean(error**2))),
        rmse_log=float(np.sqrt(np.mean(log_ratio**2))),
        delta=float(np.mean(np.abs(log_ratio) < np.log(1.25))),
        coverage=float(both.sum() / scored.sum()),
    )


def shape_error(estimate_m: np.ndarray, truth_m: np.ndarray, max_depth_mm: float = MAX_DEPTH_MM) -> float:
    """Abs Rel after the scale and shift of inverse depth that fit best: the relief's height is free."""
    both = (truth_m > MIN_DEPTH_MM / 1000) & (truth_m < max_depth_mm / 1000) & np.isfinite(estimate_m)
    ours, theirs = (1 / x[both].astype(np.float64) for x in (estimate_m, truth_m))
    ours -= ours.mean()
    fitted = theirs.mean() + ours * (ours @ theirs) / max(ours @ ours, 1e-12)
    return float(np.abs(theirs / fitted.clip(1000 / max_depth_mm + 1e-6) - 1).mean())


def mean_over_frames(frames: Sequence[DepthMetrics]) -> DepthMetrics:
    return DepthMetrics(*np.mean([astuple(frame) for frame in frames], axis=0).tolist())
