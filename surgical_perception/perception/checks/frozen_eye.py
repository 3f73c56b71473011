"""Notices that one eye's image has stopped changing."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from surgical_perception.perception.checks.probe import MIN_MATCHES, known_median

_SAMPLES = (24, 20)
# Mean changes in grey levels. A codec changes a frozen image a little, most of all at a key frame.
_STILL, _THAWED = 1.0, 3.0


class _Moment(NamedTuple):
    samples: list[np.ndarray]
    across: np.ndarray  # the probe's flow in x


class FrozenEye:
    """An eye is frozen if it stands still while the matches move. In a still scene, nothing moves."""

    def __init__(self) -> None:
        self._since: _Moment | None = None  # the last frame in which both eyes had changed
        self._frozen: int | None = None

    def __call__(self, eyes: Sequence[np.ndarray], probe: np.ndarray, parallax_px: float) -> int | None:
        """0 for the left eye, 1 for the right, or None."""
        samples = [cv2.resize(eye, _SAMPLES, interpolation=cv2.INTER_NEAREST) for eye in eyes]
        since, now = self._since, _Moment(samples, probe[..., 0])
        if since is None:
            self._since = now
            return None
        changes = [cv2.norm(a, b, cv2.NORM_L1) / a.size for a, b in zip(samples, since.samples, strict=True)]
        quiet = int(changes[1] < changes[0])
        least, most = changes[quiet], changes[1 - quiet]
        if least > (_THAWED if self._frozen == quiet else _STILL):
            self._since, self._frozen = now, None
        elif least >= (0.5 if self._frozen == quiet else 0.25) * most:
            self._frozen = None
        else:
            moved = _has_moved(now.across - since.across, abs(parallax_px), eyes[0].shape[1])
            # Once the scene has left the frozen one behind, no matches remain to tell by.
            if moved is not None:
                self._frozen = quiet if moved else None
        return self._frozen


def _has_moved(shifts: np.ndarray, parallax_px: float, width: int) -> bool | None:
    """By enough to falsify depth: the whole scene a little, or a part of it further than noise would."""
    shifts = shifts[np.isfinite(shifts)]
    if len(shifts) < MIN_MATCHES or not parallax_px >= 0:
        return None
    whole = abs(known_median(shifts)) > max(0.01 * parallax_px, width / 2500)
    return whole or bool((np.abs(shifts) > max(0.03 * parallax_px, width / 640)).mean() > 0.04)
