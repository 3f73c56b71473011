"""Whether the left and right images are swapped."""

from collections.abc import Callable

import cv2
import numpy as np

from surgical_perception.camera.lens import to_rectified_points
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.perception.checks.probe import GRID, MIN_MATCHES, known_median, raw_matches

_INVERTED = -0.3  # Stereo and monocular relief correlate at 0.6 to 1 when the eyes are in order.
_JUDGE_EVERY_FRAMES = 10


class EyeOrder:
    """Swapped eyes usually give negative parallax. But where the principal points lie far apart, as on a
    da Vinci Xi, they give a plausible scene turned inside out, and only its look gives that away.
    """

    def __init__(self, rig: StereoCalibration) -> None:
        self._rig = rig
        self._judged: tuple[np.ndarray, float] | None = None  # the parallax, and its median
        self._agreement, self._frames_since = 0.0, 0
        self.seems_swapped = False
        self.doubt_if_swapped = np.inf  # the scale doubt that exchanging the eyes would leave

    def update(
        self,
        probe: np.ndarray,
        typical_px: float,
        vertical_px: float,
        mono_depth: Callable[[], np.ndarray | None],
    ) -> None:
        """`typical_px` is the median parallax. `mono_depth` is called only where nothing else can tell."""
        parallax = -probe[..., 0] - self._rig.disparity_at_infinity_px
        if self._judged:
            likeness = _correlation(parallax, self._judged[0])
            steady = abs(typical_px - self._judged[1]) < 0.15 * abs(typical_px)
            self._frames_since += 1
            if steady and likeness > (0.8 if self._frames_since > _JUDGE_EVERY_FRAMES else 0.3):
                return
            # One odd frame of a continuing scene does not overturn the earlier ones.
            self._agreement *= 0.6 if steady and likeness > 0.3 else 0

        other_px, other_vertical_px = self._if_swapped(probe)
        if typical_px <= 0 or other_px <= 0 or other_vertical_px > max(2.5 * vertical_px, 0.7):
            self.seems_swapped = typical_px <= 0
        else:
            if (depth := mono_depth()) is not None:
                self._agreement += _correlation(parallax, 1 / cv2.resize(depth, GRID[::-1]))
            rows_fit_better = vertical_px > max(2.5 * other_vertical_px, 0.7)
            self.seems_swapped = self._agreement < (0.1 if rows_fit_better else _INVERTED)
        self.doubt_if_swapped = other_vertical_px / other_px if other_px > 0 else np.inf
        self._judged, self._frames_since = (parallax, typical_px), 0

    def _if_swapped(self, probe: np.ndarray) -> tuple[float, float]:
        """The matches' median parallax and vertical distance, had each image come from the other camera."""
        rig = self._rig
        ours, theirs = raw_matches(rig, probe)
        across, down = (to_rectified_points(rig.left, theirs) - to_rectified_points(rig.right, ours)).T
        return known_median(across) - rig.disparity_at_infinity_px, known_median(np.abs(down))


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    known = np.isfinite(a + b)
    if known.sum() < MIN_MATCHES:
        return 0.0
    a, b = a[known], b[known]
    a, b = a - a.sum() / len(a), b - b.sum() / len(b)
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-9))
