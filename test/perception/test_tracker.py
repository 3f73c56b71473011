import cv2
import numpy as np
import pytest

from surgical_perception import Tracker, UserError
from surgical_perception.evaluation.tracks import klt_follower, our_follower, score_tracks
from surgical_perception.evaluation.warped_video import WarpedVideo
from surgical_perception.sources.images import find_images, read_image
from surgical_perception.sources.masked_stills import find_masked_stills, of_operations


@pytest.fixture(scope="module")
def shared_tracker(device):
    return Tracker(device=device)


@pytest.fixture
def tracker(shared_tracker):
    shared_tracker.calibration = None
    shared_tracker.reset()
    return shared_tracker


def true_points(source, frame, pixels):
    z = cv2.remap(frame.depth_m, pixels[None], None, cv2.INTER_LINEAR)[0]
    return np.column_stack([pixels, np.ones(len(z))]) @ np.linalg.inv(source.calibration.K).T * z[:, None]


def test_tracks_stay_on_their_point_of_the_tissue(tracker, swing):
    source, frames = swing
    first, *_, before_last, last = [tracker(frame.image) for frame in frames]
    assert np.isnan(first.points_prev).all() and not first.ages.any() and np.isnan(last.xyz).all()

    _, then, now = np.intersect1d(first.ids, last.ids, return_indices=True)
    assert len(now) > 0.6 * len(first.ids) > 300
    assert (last.ages[now] == len(frames) - 1).all()
    motion = np.linalg.inv(frames[-1].pose) @ frames[0].pose
    seen = (
        true_points(source, frames[0], first.points[then]) @ motion[:3, :3].T + motion[:3, 3]
    ) @ source.calibration.K.T
    assert np.median(np.linalg.norm(seen[:, :2] / seen[:, 2:] - last.points[now], axis=1)) < 0.5

    _, then, now = np.intersect1d(before_last.ids, last.ids, return_indices=True)
    np.testing.assert_array_equal(last.points_prev[now], before_last.points[then])
    assert len(set(last.ids)) == len(last.ids) > 900


def test_a_cut_a_reset_and_a_new_size_end_every_track_and_no_id_returns(tracker, frames):
    results = [tracker(frames[0].image), tracker(frames[1].image)]
    tracker.reset()
    results += [tracker(frames[1].image), tracker(frames[1].image[:200])]
    assert not len(tracker(np.zeros((200, 320, 3), np.uint8)).ids)
    results.append(tracker(frames[1].image[:200]))
    ids = np.concatenate([result.ids for result in results])
    assert len(set(ids)) == len(ids)
    assert min(len(result.ids) for result in results) > 200


def test_an_occluder_ends_the_tracks_under_it_and_their_place_is_refilled(tracker, frames):
    covered = frames[1].image.copy()
    covered[60:200, 80:240] = frames[2].image[:140, :160]
    noisy = (covered + np.random.default_rng(0).normal(0, 3, covered.shape)).clip(0, 255).astype(np.uint8)
    first, second = tracker(frames[1].image), tracker(noisy)

    def under(points):
        return (np.abs(points - (160, 130)) < (72, 62)).all(axis=1)

    assert under(first.points).sum() > 50
    assert not np.isin(first.ids[under(first.points)], second.ids).any()
    assert np.isin(first.ids[~under(first.points)], second.ids).mean() > 0.75
    assert under(second.points).sum() > 20


def test_a_rig_gives_metres_unless_its_eyes_are_swapped(tracker, swing):
    source, frames = swing
    tracker.calibration = source.rig
    tracks = [tracker(frame.image, frame.right) for frame in frames[:2]][-1]
    truth = true_points(source, frames[1], tracks.points)
    error = np.linalg.norm(tracks.xyz - truth, axis=1) / truth[:, 2]
    assert np.isfinite(error).mean() > 0.8
    assert np.nanmedian(error) < 0.005
    assert np.nanmedian(np.abs(tracks.points_right - tracks.points)[:, 1]) < 0.1

    swapped = tracker(frames[2].right, frames[2].image)
    assert swapped.check.swapped and np.isnan(swapped.xyz).all()
    with pytest.raises(UserError, match="left and the right"):
        tracker(frames[0].image)


def test_real_tissue_that_rolls_under_a_real_instrument_keeps_its_tracks(tracker, data):
    stills = find_masked_stills(data / "stills/endoscapes", data / "instrument_masks/endoscapes")
    instrument = next(
        x for x in (s.read() for s in of_operations(stills, ("vid004",))) if (x[1] > 0).mean() > 0.06
    )
    video = WarpedVideo(read_image(find_images(data / "stills/cholect50/VID75")[20]), instrument, frames=60)
    ours, theirs = score_tracks(our_follower(tracker), video), score_tracks(klt_follower(), video)
    assert ours.per_frame > 250 and ours.over_3px < 0.02 < theirs.over_3px
