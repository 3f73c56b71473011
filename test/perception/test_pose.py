"""The pose on simulated tracks, on rendered images and on real ones."""

from itertools import islice

import cv2
import numpy as np
import pytest
import simulated_tracks as simulated

from surgical_perception import Pipeline, UserError
from surgical_perception.evaluation.tilted_pair import tilted_pair
from surgical_perception.perception.pose.odometry import Odometry
from surgical_perception.sources import open_source
from surgical_perception.sources.masked_stills import find_masked_stills
from surgical_perception.sources.rendered import RenderedSource

ALL_TISSUE = np.ones((8, 8), np.float32)


def error_of(pose, truth):
    """Millimetres and degrees."""
    turn = cv2.Rodrigues(pose[:3, :3].T @ truth[:3, :3])[0]
    return 1000 * np.linalg.norm(pose[:3, 3] - truth[:3, 3]), np.degrees(np.linalg.norm(turn))


@pytest.fixture(scope="module")
def frames():
    """The scope moves by 4.5 mm, and back."""
    return list(RenderedSource(23, 320, 256, frame_count=4, stereo=True, reach=0.4))


@pytest.fixture(scope="module")
def pipeline(frames):
    return Pipeline(frames[0].rig, ["pose"], "cpu")


@pytest.fixture
def pose_of(pipeline, frames):
    pipeline.calibration = frames[0].rig
    pipeline.reset()
    return lambda frame, mask=1: pipeline(frame.image * np.uint8(mask), frame.right * np.uint8(mask)).pose


@pytest.fixture
def odometry(pipeline):
    return Odometry(simulated.RIG, pipeline._anchors.matcher)


@pytest.mark.parametrize(
    ("camera", "tissue", "limit_mm"),
    [
        (simulated.still, simulated.sliding, 0.1),
        (simulated.still, simulated.pulled, 0.1),
        (simulated.circling, simulated.rigid, 0.1),
        (simulated.circling, simulated.pulled, 0.2),
        (simulated.circling, simulated.swelling, 0.7),
    ],
)
def test_moving_tissue_is_not_taken_for_the_camera(odometry, camera, tissue, limit_mm):
    for tracks, truth in simulated.simulate(100, camera, tissue):
        pose, covariance, _ = odometry.update(tracks, ALL_TISSUE)
        assert error_of(pose, truth)[0] < min(limit_mm, 6000 * np.sqrt(np.trace(covariance[:3, :3])))


def test_tissue_that_moves_every_way_gives_no_pose(odometry):
    estimates = [odometry.update(x, ALL_TISSUE) for x, _ in simulated.simulate(8, tissue=simulated.writhing)]
    assert all(pose is None and problem for pose, _, problem in estimates[1:])


def test_a_beat_that_is_nearly_rigid_gives_no_pose_nor_does_the_rest_after_it(odometry):
    def beating(points, index):
        wave = 0.00015 * np.sin(400 * points[:, [1, 0, 0]] + [0, 1, 2])
        return points + (np.array([0.002, 0, 0]) + wave) * (index % 12 in range(1, 7))

    estimates = [odometry.update(x, ALL_TISSUE) for x, _ in simulated.simulate(12, tissue=beating)]
    assert [x.pose for x in estimates[1:]] == [None] * 11


def test_a_near_thing_that_the_mask_missed_never_gives_the_pose(odometry):
    for tracks, truth in simulated.simulate(20, simulated.circling, simulated.passing_in_front):
        pose = odometry.update(tracks, ALL_TISSUE).pose
        assert pose is None or error_of(pose, truth)[0] < 0.3


def test_the_pose_follows_the_camera_and_finds_its_origin_after_a_blackout(pose_of, frames):
    truths = [np.linalg.inv(frames[0].pose) @ frame.pose for frame in frames]
    assert pose_of(frames[1], mask=0) is None
    for index in (0, 1, None, 2, 3):
        if index is None:
            assert pose_of(frames[1], mask=0) is None
        else:
            assert max(error_of(pose_of(frames[index]), truths[index])) < (0.15 if index < 2 else 0.3)


def test_other_tissue_has_no_pose_until_the_old_view_returns_or_a_reset(pipeline, pose_of, frames):
    elsewhere = next(iter(RenderedSource(2, 320, 256, stereo=True)))
    pose_of(frames[0])
    assert [pose_of(elsewhere) for _ in range(2)] == [None] * 2
    assert "lost" in pipeline(elsewhere.image, elsewhere.right).pose_problem
    assert max(error_of(pose_of(frames[0]), np.eye(4))) < 0.1
    pipeline.reset_origin()
    np.testing.assert_array_equal(pose_of(elsewhere), np.eye(4))


def test_a_view_of_the_origin_takes_out_drift(pipeline, pose_of, frames):
    pose_of(frames[0])
    odometry, slip = pipeline._odometry, np.eye(4)
    slip[0, 3] = 0.0004
    odometry._landmarks.correct(slip)
    odometry._drift = np.diag([0.0004**2] * 3 + [0] * 3)
    errors_mm = [error_of(pose_of(frames[0]), np.eye(4))[0] for _ in range(9)]
    assert errors_mm[0] > 0.35 and errors_mm[-1] < 0.05


def test_the_pose_needs_a_rig(pipeline, frames):
    pipeline.calibration = frames[0].calibration
    with pytest.raises(UserError, match="needs a stereo rig"):
        pipeline(frames[0].image)


@pytest.mark.parametrize(("cover", "least_posed"), [(0.3, 8), (0.6, 0)])
def test_a_real_pair_tilts_behind_a_real_instrument(data, pipeline, cover, least_posed):
    stills = find_masked_stills(data / "stills/endoscapes", data / "instrument_masks/endoscapes")
    instrument = next(x for x in (still.read() for still in stills[10:]) if (x[1] > 0).mean() > 0.1)
    frames = list(tilted_pair(open_source(data / "stereo/open_cas").first, instrument, cover, frames=8))
    pipeline.calibration = frames[0].rig
    pipeline.reset()
    posed = [(pose, x.pose) for x in frames if (pose := pipeline(x.image, x.right).pose) is not None]
    assert len(posed) >= least_posed
    assert all(max(error_of(pose, np.linalg.inv(posed[0][1]) @ truth)) < 0.15 for pose, truth in posed)


def test_a_real_beating_heart_does_not_move_a_still_camera(data, pipeline):
    camera = {"calibration": data / "stereo/hamlyn_heart", "rectification": "skip"}
    source = open_source(data / "stereo_video/hamlyn_heart", stereo=True, **camera)
    pipeline.calibration = source.first.rig
    pipeline.reset()
    origin, *poses = (pipeline(x.image, x.right).pose for x in islice(source, 102, 110))
    assert all(pose is None or error_of(pose, origin)[0] < 0.5 for pose in poses)


@pytest.mark.parametrize("seed", range(6))
def test_any_tracks_give_a_proper_pose_and_covariance_or_a_cause(odometry, seed):
    random = np.random.default_rng(seed)
    waves, size_m = random.normal(0, 10 * 2**seed, (3, 3)), random.uniform(0.002, 0.02)

    def heaving(points, index):
        return points + size_m * np.sin(points @ waves) * np.sin(index / 8) ** 2

    for tracks, _ in simulated.simulate(25, simulated.circling, heaving, seed, random.integers(70, 500)):
        pose, covariance, problem = odometry.update(tracks, ALL_TISSUE)
        assert (pose is None) == (covariance is None) == bool(problem)
        if pose is not None:
            np.testing.assert_allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-9)
            assert np.isfinite(pose).all() and np.linalg.eigvalsh(covariance).min() > 0
