"""Matches between two images, by CMMCAN."""

from pathlib import Path

import cv2
import numpy as np
import torch

from surgical_perception.camera import limits
from surgical_perception.camera.image import check_image
from surgical_perception.camera.working_size import working_size
from surgical_perception.errors import UserError
from surgical_perception.perception import models
from surgical_perception.perception.homographies import scaling, turning
from surgical_perception.perception.matches import Matches
from surgical_perception.perception.noisy_matches import refined_if_noisy
from surgical_perception.perception.spread import spread_evenly
from surgical_perception.perception.stages.pair_match import Pair, PairMatch
from surgical_perception.runtime.device import choose_device
from surgical_perception.runtime.runner import Runner

_MIN_CANDIDATES = 20  # Fewer are one small patch that looks alike by chance.
# Of the mean chance of being within 1 px. A match that covers less than a share of the image is doubtful too.
_DOUBTFUL_CHANCE, _SURE_CHANCE, _DOUBTFUL_SHARE = 0.75, 0.97, 0.12
_ROLLS, _SEARCH_PX = (60, -60, 120, -120, 180), 192  # The network bears about 30 degrees.


class Matcher:
    """`Matcher()(a, b)`. Both are shrunk to at most the pixels of a 5:4 image `working_px` wide."""

    def __init__(
        self,
        *,
        weights: str | Path | None = None,
        device: str | torch.device = "auto",
        compile: bool = False,
        working_px: int = limits.WORKING_PX,
    ) -> None:
        self.device = choose_device(device)
        self.working_px = models.check_working_px(working_px)
        stage = PairMatch(models.matcher_network(weights), working_px)
        self.runner = Runner(stage, self.device, compile=compile)

    def __call__(self, a: np.ndarray, b: np.ndarray, max_matches: int = 1024) -> Matches:
        check_image(a)
        check_image(b)
        if max_matches < 1:
            raise UserError(f"max_matches must be 1 or more, not {max_matches}")
        rows, share = self._match(a, b, scaling(a.shape, b.shape))
        if share < _DOUBTFUL_SHARE or _chances(rows).mean() < _DOUBTFUL_CHANCE:
            guess = _homography(rows, b.shape) if len(rows) else self._find_roll(a, b)
            if guess is not None:
                rows = max(rows, self._match(a, b, guess)[0], key=lambda x: _chances(x).sum())
        is_sure = not len(rows) or _chances(rows).mean() > _SURE_CHANCE
        rows = rows[spread_evenly(rows[:, :2], rows[:, 4], max_matches, a.shape)]
        if not is_sure and (guess := _homography(rows, b.shape)) is not None:
            rows[:, 2:4] = refined_if_noisy((a, b), working_size(a.shape, self.working_px), rows, guess)
        return Matches(rows[:, :2].copy(), rows[:, 2:4].copy(), _chances(rows))

    def _match(self, a: np.ndarray, b: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, float]:
        """The candidates, and the share of a that they cover."""
        rows = self.runner(None, Pair(a, b, guess.astype(np.float32)), ["rows"])["rows"]
        found = np.isfinite(rows[:, 4])
        found &= found.sum() >= _MIN_CANDIDATES
        return rows[found], float(found.mean())

    def _find_roll(self, a: np.ndarray, b: np.ndarray) -> np.ndarray | None:
        """The homography of the first roll at which small copies match."""
        size = height, width = working_size(a.shape, _SEARCH_PX)
        small_a, small_b = (cv2.resize(x, (width, height), interpolation=cv2.INTER_AREA) for x in (a, b))
        for degrees in _ROLLS:
            rows, _ = self._match(small_a, small_b, turning((width / 2, height / 2), degrees))
            if (found := _homography(rows, size)) is not None:
                return scaling(size, b.shape) @ found @ scaling(a.shape, size)
        return None


def _chances(rows: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-rows[:, 4]))


def _homography(rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """Tissue is no plane, so the tolerance is wide."""
    if len(rows) < _MIN_CANDIDATES:
        return None
    return cv2.findHomography(rows[:, :2], rows[:, 2:4], cv2.USAC_FAST, 0.01 * shape[1], maxIters=100)[0]
