"""Noisy tracks on a bumpy surface, without images, so that long runs are cheap."""

import cv2
import numpy as np

from surgical_perception import StereoCalibration
from surgical_perception.perception.track_table import Tracks

RIG = StereoCalibration.pinhole(640, 512, 516, 0.0042)
BLACK = np.zeros((512, 640, 3), np.uint8)


def still(index):
    return np.eye(4)


def circling(index):
    angle, pose = index / 16, np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(0.06 * np.array([np.sin(angle), 1 - np.cos(angle), np.sin(2 * angle)]))[0]
    pose[:3, 3] = 0.01 * np.array([np.cos(angle) - 1, np.sin(angle), 0.4 * np.sin(1.5 * angle)])
    return pose


def rigid(points, index):
    return points


def sliding(points, index):
    """An organ on the left third slides with the breath, past still tissue."""
    return points + np.outer(points[:, 0] < -0.016, [0.0005, 0.002, -0.001]) * np.sin(index / 25) ** 2


def pulled(points, index):
    """A tent of tissue is drawn 5 mm and held."""
    share = np.clip(1 - np.hypot(points[:, 0] - 0.008, points[:, 1]) / 0.028, 0, 1)
    return points + np.outer(share, [0.004, 0, -0.003]) * min(index / 50, 1)


def swelling(points, index):
    """A breath lifts the middle by 2 mm, and everything else by less. A rigid fit is over 1 mm off."""
    share = 1 / (1 + (np.hypot(points[:, 0] + 0.01, points[:, 1]) / 0.03) ** 4)
    return points + np.outer(share, [0.0012, 0.0005, -0.0015]) * np.sin(index / 32) ** 2


def writhing(points, index):
    return points + 0.002 * np.sin(400 * points[:, [1, 0, 0]] + [0, 1, 2]) * np.sqrt(index)


def passing_in_front(points, index):
    """Over half of the tracks lie on something at half the distance, which slides sideways."""
    is_near = points[:, :1] < 0.01
    return np.where(is_near, points / 2 + [0.0004 * index, 0, 0], points)


def simulate(frames, camera=still, tissue=rigid, seed=0, count=500):
    """Yields the tracks and the true pose. A track lives for 60 frames on average."""
    random = np.random.default_rng(seed)
    ids, ages, places = np.arange(count), np.full(count, -1), np.zeros((count, 3))
    for index in range(frames):
        pose, ends = camera(index), (random.random(count) < 1 / 60) | (index == 0)
        x, y = random.uniform(-1, 1, (2, ends.sum())) * [[0.05], [0.04]]
        places[ends] = np.column_stack([x, y, 0.07 + 0.008 * np.sin(70 * x) * np.cos(90 * y) - 0.3 * y])
        ids, ages = ids + count * ends, np.where(ends, 0, ages + 1)
        xyz = (tissue(places, index) - pose[:3, 3]) @ pose[:3, :3]
        rays = xyz[:, :2] / xyz[:, 2:] + random.normal(0, 0.12 / 516, (count, 2))
        z = 1 / (1 / xyz[:, 2:] + random.normal(0, 0.25 / 516 / 0.0042, (count, 1)))
        shows = (np.abs(rays) < (0.6, 0.48)).all(1)
        points, xyz = (516 * rays + (319.5, 255.5))[shows], np.hstack([rays * z, z])[shows]
        yield (
            Tracks(ids[shows], points, points, ages[shows], np.ones(len(xyz)), points, xyz, BLACK, None),
            pose,
        )
