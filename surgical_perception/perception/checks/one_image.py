"""Notices that both eyes get the same image. With principal points apart, that reads as a plausible wall."""

from collections.abc import Sequence

import numpy as np

from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.perception.checks.probe import probe_of_one_image

_ROWS, _PARTS = 64, 4
_DARK_LEVEL = 25


def shows_one_image(rig: StereoCalibration, eyes: Sequence[np.ndarray], probe: np.ndarray) -> bool:
    off_px = np.abs(probe - probe_of_one_image(rig))
    near = np.count_nonzero(off_px[..., 0] + off_px[..., 1] < max(1, rig.width / 500))
    return bool(2 * near > np.count_nonzero(off_px[..., 0] >= 0)) and _fits_best_unshifted(*eyes)


def _fits_best_unshifted(left: np.ndarray, right: np.ndarray) -> bool:
    """In every part. A real scene where the eyes converge has relief, which shifts some parts."""
    rows = np.linspace(0, len(left) - 1, _ROWS).astype(int)
    width = (left.shape[1] - 2) // _PARTS * _PARTS
    ours, theirs = (eye[rows].sum(axis=2, dtype=np.float32) / 3 for eye in (left, right))

    def by_part(values: np.ndarray) -> np.ndarray:
        return values.reshape(_PARTS, _ROWS // _PARTS, _PARTS, -1)

    before, unshifted, after = (
        by_part(ours[:, 1 : 1 + width] - theirs[:, start : start + width]).var(axis=(1, 3))
        for start in range(3)
    )
    lit = by_part(ours[:, :width]).mean(axis=(1, 3)) > _DARK_LEVEL
    return bool(lit.any() and (unshifted <= np.minimum(before, after))[lit].mean() > 0.85)
