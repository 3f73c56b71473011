"""The tracks' places in the origin's frame, and how well each has kept still."""

from typing import NamedTuple

import cv2
import numpy as np

from surgical_perception.perception.pose.rigid_fit import PARALLAX_WEIGHT, Fit, Optics, cells_of, moved

_MOST = 512
_STILL_PX = 0.3
_FORGIVING = 0.98  # a frame
_PROVEN_FRAMES = 5
_CELLS = 8
_ROW = np.dtype(
    [
        ("id", np.uint32),
        # It lies on the ray that it was first seen on, so that it cannot wander with the estimates.
        ("lens", float, 3),
        ("ray", float, 3),
        ("nearness", float),  # 1/z along that ray
        ("firmness", float),  # of the nearness, in px² per unit²
        ("misfit", float),  # its largest squared error of late
        ("frames", float),
        ("covariance", float, (6, 6)),  # of the pose that it was first seen from
    ],
    align=True,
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
    def world(self) -> np.ndarray:
        return (self.rows["lens"] + self.rows["ray"] / self.rows["nearness"][:, None]).T

    def follow(self, sightings: Sightings) -> np.ndarray:
        """Forgets those whose tracks have ended, and returns where the others are seen."""
        _, ours, theirs = np.intersect1d(self.rows["id"], sightings.ids, True, return_indices=True)
        self.rows = self.rows.take(ours)
        return sightings.seen[:, theirs]

    def trust(self, seen: np.ndarray) -> np.ndarray:
        """Low for a landmark that has moved, whose neighbours have, or that is new."""
        cells, is_tried = cells_of(seen, _CELLS), self.rows["frames"] > 0

        def around(values: np.ndarray) -> np.ndarray:
            sums = np.bincount(cells, values, _CELLS**2).reshape(_CELLS, _CELLS)
            return cv2.GaussianBlur(sums, (3, 3), 0.7).ravel()[cells]

        doubt = np.log1p(self.rows["misfit"] / _STILL_PX**2)
        doubt = np.maximum(doubt, around(doubt) / (around(is_tried) + 1e-3))
        return np.exp(-doubt) * np.minimum((self.rows["frames"] + 1) / _PROVEN_FRAMES, 1)

    def learn(self, seen: np.ndarray, fit: Fit) -> None:
        """Each view from elsewhere tells the depth better than the rig's short baseline did."""
        rows, (focal_px, baseline_m) = self.rows, self._optics
        rows["misfit"] = np.maximum(rows["misfit"] * _FORGIVING, fit.errors_px**2)
        rows["frames"] += 1
        lens = moved(fit.to_camera, rows["lens"].T)
        scaled = fit.to_camera[:3, :3] @ rows["ray"].T + lens * rows["nearness"]
        expected = np.array([scaled[0], scaled[1], rows["nearness"]]) / scaled[2]
        to_px = focal_px * np.array([[1], [1], [PARALLAX_WEIGHT * baseline_m]]) * np.isfinite(seen)
        slopes = (np.array([lens[0], lens[1], np.ones(len(rows))]) - expected * lens[2]) / scaled[2] * to_px
        errors = np.where(to_px > 0, seen - expected, 0) * to_px
        weighted = slopes / (1 + fit.errors_px**2) ** 2
        rows["firmness"] += (weighted * slopes).sum(0)
        rows["nearness"] += (weighted * errors).sum(0) / rows["firmness"]

    def add(self, sightings: Sightings, pose: np.ndarray, covariance: np.ndarray) -> None:
        """The tracks that have a depth and are not landmarks yet."""
        is_new = np.isfinite(sightings.seen[2]) & ~np.isin(sightings.ids, self.rows["id"], assume_unique=True)
        chosen = np.flatnonzero(is_new)
        if len(chosen) > (room := _MOST - len(self.rows)):
            chosen = chosen[np.linspace(0, len(chosen) - 1, room).astype(int)]
        new, (x, y, nearness) = np.zeros(len(chosen), _ROW), sightings.seen[:, chosen]
        new["id"], new["nearness"], new["covariance"] = sightings.ids[chosen], nearness, covariance
        new["lens"], new["ray"] = pose[:3, 3], np.column_stack([x, y, np.ones(len(new))]) @ pose[:3, :3].T
        new["firmness"] = (PARALLAX_WEIGHT * self._optics.baseline_m * self._optics.focal_px) ** 2
        self.rows = np.concatenate([self.rows, new], dtype=_ROW)

    def correct(self, motion: np.ndarray, covariance: np.ndarray) -> None:
        """Takes out drift that has come to light."""
        self.rows["lens"] = moved(motion, self.rows["lens"].T).T
        self.rows["ray"] = self.rows["ray"] @ motion[:3, :3].T
        self.rows["covariance"] = covariance
