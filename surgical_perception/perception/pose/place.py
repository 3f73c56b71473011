"""An earlier view with its landmarks, from which the pose can be measured afresh."""

from typing import NamedTuple

import cv2
import numpy as np

from surgical_perception.perception.anchors.keyframe import Keyframe
from surgical_perception.perception.anchors.local_fit import fit_affine
from surgical_perception.perception.homographies import through
from surgical_perception.perception.likeness import aligned, likeness, without_light
from surgical_perception.perception.pose.deformation import Deformation
from surgical_perception.perception.pose.landmarks import Landmarks
from surgical_perception.perception.pose.rigid import (
    AGREES_PX,
    MIN_POINTS,
    NOISE_PX,
    Optics,
    consensus,
    linearised,
    moved,
    votes_for,
    weighted_quantile,
)
from surgical_perception.perception.sight import Sight
from surgical_perception.runtime.runner import Runner

_MOST_POINTS = 240
_MOST_ZOOM = 1.4
_PATCH_PX, _MIN_LIKENESS = 20, 0.6
_MIN_FOUND = 0.5  # of the votes of the points that should show
_HIDDEN_MOTION = 5.0  # How much further tissue may have moved than a rigid fit leaves over.


class Fix(NamedTuple):
    to_camera: np.ndarray
    covariance: np.ndarray  # of a step in the camera's frame, given the place's own pose
    depths: np.ndarray  # of the points that it rests on


class Place:
    def __init__(
        self,
        optics: Optics,
        sight: Sight,
        to_camera: np.ndarray,
        drift: np.ndarray,
        landmarks: Landmarks,
        seen: np.ndarray,
    ) -> None:
        self._optics, self._to_camera, self.drift = optics, to_camera, drift
        self.misses = self.tried_at = self.found_at = 0
        chosen = np.linspace(0, seen.shape[1] - 1, min(seen.shape[1], _MOST_POINTS)).astype(int)
        self._ids, self._trust = landmarks.rows["id"][chosen], landmarks.trust(seen)[chosen]
        self._rays = np.vstack([seen[:2, chosen], np.ones(len(chosen))])
        self._depths = moved(to_camera, landmarks.world)[2, chosen]
        self._pixels, self._detail = optics.pixels(self._rays), without_light(sight.grey)
        self._keyframe = Keyframe(sight, 0)
        self._keyframe.points[: len(chosen)], self._keyframe.shows[: len(chosen)] = self._pixels, True

    def learn(self, landmarks: Landmarks, trust: np.ndarray) -> None:
        """While a point's track lives, it tells more of its depth, and of whether it keeps still."""
        _, ours, theirs = np.intersect1d(self._ids, landmarks.rows["id"], True, return_indices=True)
        self._trust[ours] = trust[theirs]
        is_calm = trust[theirs] > 0.3
        self._depths[ours[is_calm]] = moved(self._to_camera, landmarks.at_rest)[2, theirs[is_calm]]

    def shows(self, now: Sight, to_camera: np.ndarray) -> np.ndarray:
        """Which of its points should be in sight from there, at about their old size."""
        points = moved(to_camera, self._world)
        is_alike = (points[2] < _MOST_ZOOM * self._depths) & (self._depths < _MOST_ZOOM * points[2])
        return is_alike & now.is_clear(self._optics.pixels(points))

    def recognise(self, matcher: Runner, now: Sight, last: np.ndarray) -> np.ndarray | None:
        """A rough pose by the matcher, wherever the camera has gone since the `last` one."""
        world, keyframe = self._world, self._keyframe
        if not keyframe.misses:
            keyframe.to_now = fit_affine(self._pixels, self._optics.pixels(moved(last, world)))
        found = keyframe.find(matcher, now, np.arange(len(self._ids)))
        if not found or np.count_nonzero(seen := found.chances > 0) < MIN_POINTS:
            return None
        world, pixels = world[:, seen], found.points[seen]
        holds, turn, shift = cv2.solvePnP(
            world.T.copy(), pixels, self._optics.K, None, flags=cv2.SOLVEPNP_SQPNP
        )
        if not holds:
            return None
        rough = np.block([[cv2.Rodrigues(turn)[0], shift], [np.eye(4)[3:]]])
        votes = votes_for(self._trust, self._depths)[seen]
        return consensus(self._optics, world, self._optics.seen_at(pixels), votes, rough)

    def measure(self, now: Sight, guess: np.ndarray) -> Fix | None:
        """Aligns patches of the two views, from a guess that is right within a few pixels."""
        optics, shown = self._optics, np.flatnonzero(self.shows(now, guess))
        if len(shown) < MIN_POINTS:
            return None
        world, votes = self._world[:, shown], votes_for(self._trust, self._depths)[shown]
        pixels, found = self._aligned(now, self._pixels[shown], optics.pixels(moved(guess, world)))
        if np.count_nonzero(found) < MIN_POINTS or votes @ found < _MIN_FOUND * votes.sum():
            return None
        world, seen, trust = world[:, found], optics.seen_at(pixels[found]), self._trust[shown[found]]
        guess = consensus(optics, world, seen, votes[found], guess)
        points = moved(guess, world)
        left_px = np.hypot(*linearised(optics, points, seen)[1][:2])
        unexplained_px = max(weighted_quantile(left_px, trust, 0.75) - 2 * NOISE_PX, 0)
        freedom_m = _HIDDEN_MOTION * unexplained_px * points[2].mean() / optics.focal_px
        fit = Deformation(optics, freedom_m).fit(world, seen, np.ones(len(trust)), trust, guess)
        agrees = fit.errors_px < AGREES_PX / 2
        if np.count_nonzero(agrees) < MIN_POINTS or votes[found] @ agrees < _MIN_FOUND * votes.sum():
            return None
        return Fix(fit.to_camera, fit.covariance, points[2, agrees])

    @property
    def _world(self) -> np.ndarray:
        return moved(np.linalg.inv(self._to_camera), self._rays * self._depths)

    def _aligned(self, now: Sight, then: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the points are by Lucas-Kanade, and which of them were found."""
        warp = cv2.findHomography(then, expected)[0]
        if warp is None:
            return expected, np.zeros(len(then), bool)
        warped = cv2.warpPerspective(self._detail, warp, now.grey.shape[::-1], borderValue=(128,))
        starts, detail = through(warp, then), without_light(now.grey)
        ends, holds = aligned(warped, starts, detail, expected, _PATCH_PX)
        return ends, holds & (likeness(warped, starts, detail, ends) > _MIN_LIKENESS)
