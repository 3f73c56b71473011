"""The tracks' places in the origin's frame, and how well each has kept still."""

from typing import NamedTuple

import cv2
import numpy as np

from surgical_perception.perception.pose.deformation import Fit
from surgical_perception.perception.pose.rigid import PARALLAX_WEIGHT, Optics, moved, upper_tenth

_MOST = 400
_CALM_PX, _FITS_PX = 0.3, 1.0
_FORGIVING = 0.98  # of a squared error, each frame
_PROVEN_FRAMES = 5
_PARKED_PX, _PARKED_FRAMES = 0.5, 8
_CELLS = 8
_ROW = np.dtype(
    [
        ("id", np.int64),
        ("frames", float),
        # It rests on the ray that it was first seen on, so that it cannot wander with the estimates.
        ("lens", float, 3),
        ("ray", float, 3),
        ("nearness", float),  # 1/z along that ray
        ("firmness", float),  # of the nearness, in px² per unit²
        ("shift", float, 3),  # how far the tissue has carried it from there
        ("unrest", float),  # its largest squared distance from there of late, in px
        ("misfit", float),  # likewise, from where the tissue around it would have it
        ("parked_at", float, 2),  # a place in the image, and for how many frames it has stayed near that
        ("parked", float),
    ]
)


class Sightings(NamedTuple):
    """The tracks on tissue."""

    ids: np.ndarray
    seen: np.ndarray  # (3, N): x/z, y/z and 1/z, which may be NaN


class Landmarks:
    def __init__(self, optics: Optics) -> None:
        self._optics = optics
        self.rows = np.zeros(0, _ROW)

    @property
    def at_rest(self) -> np.ndarray:
        return (self.rows["lens"] + self.rows["ray"] / self.rows["nearness"][:, None]).T

    @property
    def world(self) -> np.ndarray:
        return self.at_rest + self.rows["shift"].T

    @property
    def is_parked(self) -> np.ndarray:
        """What stays put in the image is still tissue before a still camera."""
        return self.rows["parked"] >= np.minimum(self.rows["frames"].max(), _PARKED_FRAMES)

    def seen_in(self, sightings: Sightings) -> np.ndarray:
        """Forgets those whose tracks have ended, and returns where the others are seen."""
        _, ours, theirs = np.intersect1d(self.rows["id"], sightings.ids, True, return_indices=True)
        self.rows = self.rows.take(ours)
        return sightings.seen[:, theirs]

    def follow(self, sightings: Sightings) -> np.ndarray:
        """As `seen_in`, for a new frame."""
        seen, rows = self.seen_in(sightings), self.rows
        stays = np.hypot(*(seen[:2] - rows["parked_at"].T)) * self._optics.focal_px < _PARKED_PX
        rows["parked"] = (rows["parked"] + 1) * stays
        rows["parked_at"][~stays] = seen[:2, ~stays].T
        return seen

    def trust(self, seen: np.ndarray) -> np.ndarray:
        """Up to 1. It is low for a landmark that is new, that has moved, or whose neighbours have."""
        rows, low, high = self.rows, seen[:2].min(1, keepdims=True), seen[:2].max(1, keepdims=True)
        x, y = ((seen[:2] - low) * (_CELLS / (high - low + 1e-6))).astype(int)
        cells = y * _CELLS + x

        def around(values: np.ndarray) -> np.ndarray:
            sums = np.bincount(cells, values, _CELLS**2).reshape(_CELLS, _CELLS)
            return cv2.GaussianBlur(sums, (3, 3), 0.5).ravel()[cells]

        doubt = np.log1p(rows["unrest"] / _CALM_PX**2)
        doubt = np.maximum(doubt, around(doubt) / (around(rows["frames"] > 0) + 1e-3))
        trust = (
            np.exp(-doubt)
            / (1 + rows["misfit"] / _FITS_PX**2)
            * np.minimum(rows["frames"] + 1, _PROVEN_FRAMES)
        )
        return np.minimum(trust / upper_tenth(trust), 1)

    def learn(self, seen: np.ndarray, fit: Fit) -> None:
        rows = self.rows
        at_rest = moved(fit.to_camera, self.at_rest)
        unrest = np.square(seen[:2] - at_rest[:2] / at_rest[2]).sum(0) * self._optics.focal_px**2
        rows["unrest"] = np.maximum(rows["unrest"] * _FORGIVING, unrest)
        rows["misfit"] = np.maximum(rows["misfit"] * _FORGIVING, fit.errors_px**2)
        rows["shift"] += fit.shifts.T
        rows["frames"] += 1
        self._refine_depths(seen, fit)

    def add(self, sightings: Sightings, pose: np.ndarray) -> None:
        """The tracks that have a depth and are not landmarks yet."""
        is_new = np.isfinite(sightings.seen[2]) & ~np.isin(sightings.ids, self.rows["id"], assume_unique=True)
        chosen = np.flatnonzero(is_new)
        if len(chosen) > (room := _MOST - len(self.rows)):
            chosen = chosen[np.linspace(0, len(chosen) - 1, room).astype(int)]
        new, seen = np.zeros(len(chosen), _ROW), sightings.seen[:, chosen]
        new["id"], new["parked_at"], new["nearness"] = sightings.ids[chosen], seen[:2].T, seen[2]
        new["lens"], new["ray"] = pose[:3, 3], seen[:2].T @ pose[:3, :2].T + pose[:3, 2]
        new["firmness"] = (PARALLAX_WEIGHT * self._optics.baseline_m * self._optics.focal_px) ** 2
        self.rows = np.concatenate([self.rows.view(np.uint8), new.view(np.uint8)]).view(_ROW)

    def correct(self, motion: np.ndarray) -> None:
        """Takes out drift that has come to light."""
        self.rows["lens"] = moved(motion, self.rows["lens"].T).T
        self.rows["ray"] = self.rows["ray"] @ motion[:3, :3].T

    def _refine_depths(self, seen: np.ndarray, fit: Fit) -> None:
        """Each view from elsewhere tells the depth better than the rig's short baseline did."""
        rows, (_, focal_px, baseline_m) = self.rows, self._optics
        lens = moved(fit.to_camera, (rows["lens"] + rows["shift"]).T)
        scaled = fit.to_camera[:3, :3] @ rows["ray"].T + lens * rows["nearness"]
        expected = np.array([scaled[0], scaled[1], rows["nearness"]]) / scaled[2]
        to_px = focal_px * np.array([[1], [1], [PARALLAX_WEIGHT * baseline_m]]) * np.isfinite(seen)
        slopes = (np.array([lens[0], lens[1], np.ones(len(rows))]) - expected * lens[2]) / scaled[2] * to_px
        errors = np.where(to_px > 0, seen - expected, 0) * to_px
        weighted = slopes / (1 + fit.errors_px**2) ** 2
        rows["firmness"] += (weighted * slopes).sum(0)
        rows["nearness"] = np.maximum(rows["nearness"] + (weighted * errors).sum(0) / rows["firmness"], 0.1)
