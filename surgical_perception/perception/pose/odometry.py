"""The tracks carry the pose from frame to frame. Places take out its drift, and find it when it is lost."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from surgical_perception.camera.limits import FINE_PX
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.camera.working_size import working_size
from surgical_perception.perception.pose.deformation import Deformation, Fit
from surgical_perception.perception.pose.landmarks import Landmarks, Sightings
from surgical_perception.perception.pose.place import Fix, Place
from surgical_perception.perception.pose.places import Places
from surgical_perception.perception.pose.rigid import (
    AGREES_PX,
    MIN_POINTS,
    NOISE_PX,
    Optics,
    as_motion,
    as_step,
    carried,
    consensus,
    moved,
    spread,
    upper_tenth,
    votes_for,
    weighted_quantile,
)
from surgical_perception.perception.sight import Sight, cover_at
from surgical_perception.perception.track_table import Tracks
from surgical_perception.runtime.runner import Runner

_MIN_AGREEING = 0.7  # of the votes
_MOST_ERROR_PX = 0.9  # of the typical landmark
# New landmarks have had no time to drift, so their error shows tissue that moves fast, as a heart does.
_MOST_NEW_ERROR_PX, _NEW_FRAMES = 0.5, 10
_WARY_FRAMES = 8  # longer than a heart rests between beats
_BACKGROUND = 0.75  # A pose is not found again by things that are nearer than this share of the far tissue.
# Each frame adds drift: a share of its fit's covariance, and multiples of how far the tissue has moved.
_DRIFT_SHARE, _BY_EXPLAINED, _BY_UNEXPLAINED = 0.15, 5.0, 25.0
# Standard deviations of the position, as shares of the tissue's distance.
_MOST_NOISE, _MOST_DOUBT, _MOST_DOUBT_IF_COVERED = 0.003, 0.03, 0.0007
_MOST_FIX_NOISE, _WORTH_A_CHECK = 0.01, 0.0005
_COVERED = 0.55  # of the field
_CHECK_GAP, _MISSED_GAP, _SEARCH_GAP, _EAGER_SEARCHES = 8, 24, 10, 6  # frames

_NO_TISSUE = "too little tissue shows in both eyes"
_LOST = "the camera is lost; return to an earlier view, or reset the origin"
_COVER = "instruments hide too much of the tissue"
_RESTLESS = "too little of the tissue keeps still; return to an earlier view, or reset the origin"


class Estimate(NamedTuple):
    """Fields of a pipeline's result."""

    pose: np.ndarray | None = None
    pose_covariance: np.ndarray | None = None
    pose_problem: str | None = None


class Odometry:
    def __init__(self, rig: StereoCalibration, matcher: Runner) -> None:
        self._size = working_size((rig.height, rig.width), FINE_PX)[::-1]
        self._optics, self._matcher = Optics.of(rig, self._size), matcher
        self._camera = rig.left.P
        self._landmarks, self._deformation = Landmarks(self._optics), Deformation(self._optics)
        self._to_camera = np.eye(4)
        self._drift = np.zeros((6, 6))  # the covariance of the landmarks as a whole, in the origin's frame
        self._places = Places()
        self._number = self._next_check = self._searches = 0
        self._wary_frames = 0  # Tissue that was restless must keep calm for so many more.

    def update(self, tracks: Tracks, cover: np.ndarray) -> Estimate:
        """`cover`, of any size, is 1 on tissue, -1 on instruments and 0 on the border."""

        @cache
        def sight() -> Sight:
            grey = cv2.cvtColor(tracks.image, cv2.COLOR_RGB2GRAY)
            return Sight(cv2.resize(grey, self._size), cover.astype(np.int8))

        self._number += 1
        sightings = self._sightings(tracks, cover)
        nearness = sightings.seen[2, np.isfinite(sightings.seen[2])]
        if len(nearness) < MIN_POINTS:
            self._searches = 0
            return Estimate(pose_problem=(tracks.check and tracks.check.problem) or _NO_TISSUE)
        depth, is_covered = 1 / nearness.mean(), (cover < 0).sum() > _COVERED * np.count_nonzero(cover)
        problem = None
        if not self._places:
            if is_covered or len(nearness) < 2 * MIN_POINTS:
                return Estimate(pose_problem=_COVER if is_covered else _NO_TISSUE)
            noise = np.eye(6) * 1e-12
        elif fit := self._follow(sightings, depth):
            noise, self._searches = fit.covariance, 0
            if spread(fit.if_rigid) > _MOST_NOISE * depth:
                problem = _NO_TISSUE
        elif fix := self._search(sight, 1 / nearness):
            noise = fix.covariance
            problem = _RESTLESS if spread(noise) > _MOST_FIX_NOISE * depth else None
        else:
            return Estimate(pose_problem=_LOST)
        self._landmarks.add(sightings, np.linalg.inv(self._to_camera))
        if self._number >= self._next_check:
            self._check(sight(), sightings, depth)

        covariance = noise + carried(self._to_camera, self._drift)
        if is_covered and spread(covariance) > _MOST_DOUBT_IF_COVERED * depth:
            return Estimate(pose_problem=_COVER)
        if self._wary_frames or spread(covariance) > _MOST_DOUBT * depth:
            return Estimate(pose_problem=_RESTLESS)
        if problem:
            return Estimate(pose_problem=problem)
        pose = np.linalg.inv(self._to_camera)
        turn = pose.copy()
        turn[:3, 3] = 0
        return Estimate(pose, carried(turn, covariance))

    def _sightings(self, tracks: Tracks, cover: np.ndarray) -> Sightings:
        rays = (tracks.points - self._camera[:2, 2]) / self._camera.diagonal()[:2]
        on_tissue = cover_at(cover, tracks.points, tracks.image.shape) > 0
        return Sightings(tracks.ids[on_tissue], np.vstack([rays.T, 1 / tracks.xyz[:, 2]])[:, on_tissue])

    def _follow(self, sightings: Sightings, depth: float) -> Fit | None:
        """By the landmarks. If they disagree, it cannot be told which have moved, and all are given up."""
        landmarks, seen = self._landmarks, self._landmarks.follow(sightings)
        if seen.shape[1] < MIN_POINTS:
            return self._give_up()
        world, trust = landmarks.world, landmarks.trust(seen)
        votes = votes_for(trust, moved(self._to_camera, world)[2])
        guess = consensus(self._optics, world, seen, votes, self._to_camera)
        fit = self._deformation.fit(world, seen, ~landmarks.is_parked, trust, guess)
        is_one_body = weighted_quantile(fit.errors_px, votes, _MIN_AGREEING) < AGREES_PX
        if not is_one_body or np.count_nonzero(fit.errors_px < AGREES_PX) < MIN_POINTS:
            self._wary_frames = _WARY_FRAMES
            return self._give_up()
        landmarks.learn(seen, fit)
        most_px = _MOST_NEW_ERROR_PX if landmarks.rows["frames"].max() < _NEW_FRAMES else _MOST_ERROR_PX
        self._wary_frames = _WARY_FRAMES if fit.typical_px > most_px else max(self._wary_frames - 1, 0)
        self._to_camera = fit.to_camera

        explained_m = np.sqrt(np.square(fit.shifts).sum(0) @ trust / trust.sum())
        left_px = max(fit.typical_px - 3 * NOISE_PX, 0)
        hidden_m = _BY_EXPLAINED * explained_m + _BY_UNEXPLAINED * left_px / self._optics.focal_px * depth
        share = _DRIFT_SHARE + (hidden_m / spread(fit.covariance)) ** 2
        self._drift = self._drift + carried(np.linalg.inv(fit.to_camera), share * fit.covariance)
        return fit

    def _give_up(self) -> Fit | None:
        self._landmarks, self._deformation = Landmarks(self._optics), Deformation(self._optics)
        return None

    def _search(self, sight: Callable[[], Sight], depths: np.ndarray) -> Fix | None:
        """The matcher is slow, so after a few tries in a row it has only some frames."""
        self._searches += 1
        if self._searches > _EAGER_SEARCHES and self._searches % _SEARCH_GAP:
            return None
        place = self._places.next_to_search(self._number, latest_first=self._searches == 1)
        guess = place.recognise(self._matcher, sight(), self._to_camera)
        fix = None if guess is None else place.measure(sight(), guess)
        if not fix or upper_tenth(fix.depths) < _BACKGROUND * upper_tenth(depths):
            return None
        self._to_camera, place.found_at = fix.to_camera, self._number
        self._drift = place.drift + carried(np.linalg.inv(fix.to_camera), fix.covariance)
        self._next_check = self._number + _CHECK_GAP
        return fix

    def _check(self, now: Sight, sightings: Sightings, depth: float) -> None:
        """Measures the pose from the surest place in sight, or makes a place if there is none."""
        landmarks, before, seen = self._landmarks, self._to_camera, self._landmarks.seen_in(sightings)
        self._next_check, doubt = self._number + _CHECK_GAP, spread(carried(before, self._drift))
        if not (place := self._places.surest_in_sight(self._number, now, before)):
            if doubt < _MOST_DOUBT * depth:
                self._places.keep(
                    self._number, Place(self._optics, now, before, self._drift, landmarks, seen)
                )
            return
        place.learn(landmarks, landmarks.trust(seen))
        drifted = doubt**2 - spread(carried(before, place.drift)) ** 2
        if drifted < (_WORTH_A_CHECK * depth) ** 2:
            return
        guess = place.recognise(self._matcher, now, before) if place.misses else before
        fix, place.tried_at = None if guess is None else place.measure(now, guess), self._number
        if not fix:
            place.misses, self._next_check = place.misses + 1, self._number + _MISSED_GAP
            return
        place.misses, place.found_at = 0, self._number
        gain = drifted / (drifted + spread(fix.covariance) ** 2)
        self._to_camera = as_motion(gain * as_step(fix.to_camera @ np.linalg.inv(before))) @ before
        landmarks.correct(np.linalg.inv(self._to_camera) @ before)
        self._drift = self._drift + gain * (place.drift - self._drift)
