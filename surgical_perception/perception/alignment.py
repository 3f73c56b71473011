"""What one frame of a rig tells the next: how the eyes' rows lie, and roughly where the scene is."""

import math

import cv2
import numpy as np

from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.networks.row_matcher import GUESS_STRIDE, RANGE_PX, START_MULTIPLE_PX
from surgical_perception.perception.checks.probe import GRID, MIN_MATCHES
from surgical_perception.perception.stages.sizes import Size

# In pixels of the working size.
_REFIT_ABOVE_PX, _LOST_ABOVE_PX = 0.15, 1.2
_MOVED_PX = 8
_MARGIN_PX = 12


class Alignment:
    """It starts cold: a match in two dimensions must say how the rows lie before one along them can run."""

    def __init__(self, rig: StereoCalibration, size: Size) -> None:
        self._size = size
        self._to_working = size[1] / rig.width, size[0] / rig.height
        self._product = rig.focal_px * rig.baseline_m * self._to_working[0]
        self._at_infinity = rig.disparity_at_infinity_px * self._to_working[0]
        cells = np.dstack(np.meshgrid(np.arange(GRID[1]), np.arange(GRID[0]))).reshape(-1, 2)
        places = (cells + 0.5) * (size[1] / GRID[1], size[0] / GRID[0]) - 0.5
        self._places = np.column_stack([places, np.ones(len(places))]).astype(np.float32)
        self._rows = np.zeros(3, np.float32)
        self._start = _window_start(self._at_infinity - _MARGIN_PX / 2)
        self._disparity = np.full(GRID, np.nan, np.float32)
        self._usual_matches = 0.0
        self.is_cold = True

    def inputs(self, min_confidence: float) -> tuple[np.ndarray, np.ndarray]:
        """The stereo stage's geometry and guess."""
        geometry = np.array(
            [self._product, self._at_infinity, self._start, min_confidence, *self._rows], np.float32
        )
        cells = self._size[1] // GUESS_STRIDE, self._size[0] // GUESS_STRIDE
        guess = cv2.resize(self._disparity, cells, interpolation=cv2.INTER_NEAREST_EXACT)
        return geometry, (guess - self._start)[None, None]

    def start_from(self, probe: np.ndarray) -> None:
        """From a match in two dimensions."""
        self._disparity, vertical = self._split(probe)
        known = self._disparity[np.isfinite(self._disparity)]
        self._start = _window_start(self._at_infinity - _MARGIN_PX / 2)
        if len(known) >= MIN_MATCHES:
            self._fit_rows(vertical)
            far, near = np.percentile(known, (5, 95))
            if far < self._start + 2 or near > self._start + RANGE_PX - 2 * _MARGIN_PX:
                self._start = _window_start(far - 2 * _MARGIN_PX)

    def holds_for(self, probe: np.ndarray) -> bool:
        """Takes in a match along the rows. False if it was warm and casts doubt on what it started from."""
        was_cold, (disparity, vertical) = self.is_cold, self._split(probe)
        sure = np.isfinite(vertical)
        matches = int(np.count_nonzero(sure))
        moved = np.count_nonzero(np.abs(disparity - self._disparity) > _MOVED_PX)
        off_px = np.abs(vertical - self._places @ self._rows)
        lost = 2 * np.count_nonzero(off_px > _LOST_ABOVE_PX) > matches
        in_doubt = lost or matches < max(0.7 * self._usual_matches, MIN_MATCHES) or moved > 0.3 * matches
        if in_doubt and not was_cold:
            self.is_cold = True
            return False
        self.is_cold, self._disparity = matches < MIN_MATCHES, disparity
        self._usual_matches = matches if was_cold else 0.9 * self._usual_matches + 0.1 * matches
        if not self.is_cold and 2 * np.count_nonzero(off_px > _REFIT_ABOVE_PX) > matches:
            self._fit_rows(vertical)
        return True

    def _split(self, probe: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return probe[..., 0] * -self._to_working[0], probe[..., 1].ravel() * self._to_working[1]

    def _fit_rows(self, vertical: np.ndarray) -> None:
        """A plane takes up a rig's offset, roll and unequal zoom. Few matches give it little slope."""
        sure = np.isfinite(vertical)
        places, vertical = self._places[sure].astype(float), vertical[sure]
        off_px = vertical - np.median(vertical)
        for _ in range(2):
            weighted = places.T / (1 + off_px**2)
            rows = np.linalg.solve(weighted @ places + np.diag([2e4, 2e4, 0]), weighted @ vertical)
            off_px = vertical - places @ rows
        self._rows = rows.astype(np.float32)


def _window_start(disparity_px: float) -> int:
    return START_MULTIPLE_PX * math.floor(disparity_px / START_MULTIPLE_PX)
