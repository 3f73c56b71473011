"""The tracks give the pose from frame to frame."""

from typing import NamedTuple

import numpy as np

from surgical_perception.camera.limits import FINE_PX
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.camera.working_size import working_size
from surgical_perception.perception.pose.landmarks import Landmarks, Sightings
from surgical_perception.perception.pose.rigid_fit import AGREES_PX, Optics, fit_rigid, moved
from surgical_perception.perception.track_table import Tracks

_MIN_LANDMARKS = 30


class Estimate(NamedTuple):
    pose: np.ndarray | None = None
    pose_covariance: np.ndarray | None = None
    pose_problem: str | None = None


class Odometry:
    def __init__(self, rig: StereoCalibration) -> None:
        self._rig = rig
        fine = working_size((rig.height, rig.width), FINE_PX)
        self._optics = Optics(rig.focal_px * fine[1] / rig.width, rig.baseline_m)
        self._landmarks = Landmarks(self._optics)
        self._pose: np.ndarray | None = None

    def update(self, tracks: Tracks, instruments: np.ndarray | None) -> Estimate:
        sightings = self._sightings(tracks, instruments)
        landmarks, seen = self._landmarks, self._landmarks.follow(sightings)
        covariance = np.zeros((6, 6))
        if self._pose is None:
            if np.count_nonzero(np.isfinite(sightings.seen[2])) < 2 * _MIN_LANDMARKS:
                return Estimate(pose_problem="too little tissue shows")
            self._pose = np.eye(4)
        else:
            if seen.shape[1] < _MIN_LANDMARKS:
                return Estimate(pose_problem="too little tissue shows")
            world, trust, guess = landmarks.world, landmarks.trust(seen), np.linalg.inv(self._pose)
            depth = moved(guess, world)[2]
            votes = trust * np.minimum(depth / np.sort(depth)[-len(depth) // 10], 1) ** 4
            fit = fit_rigid(self._optics, world, seen, trust, votes, guess)
            agrees = fit.errors_px < AGREES_PX
            if agrees.sum() < _MIN_LANDMARKS or votes @ agrees < 0.7 * votes.sum():
                return Estimate(pose_problem="the tissue does not move as one")
            if np.trace(fit.covariance[:3, :3]) > 0.0003**2:
                return Estimate(pose_problem="too little tissue keeps still")
            landmarks.learn(seen, fit)
            self._pose, covariance = np.linalg.inv(fit.to_camera), fit.covariance
        landmarks.add(sightings, self._pose, covariance)
        return Estimate(self._pose.copy(), covariance)

    def _sightings(self, tracks: Tracks, instruments: np.ndarray | None) -> Sightings:
        rays = (tracks.points - self._rig.left.P[:2, 2]) / self._rig.left.P.diagonal()[:2]
        seen = np.vstack([rays.T, 1 / tracks.xyz[:, 2]])
        if instruments is None:
            return Sightings(tracks.ids, seen)
        x, y = tracks.points.astype(int).clip(0, (self._rig.width - 1, self._rig.height - 1)).T
        on_tissue = ~instruments[y, x]
        return Sightings(tracks.ids[on_tissue], seen[:, on_tissue])
