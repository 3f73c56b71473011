"""Instruments, the user's own mask, and other things that are not tissue."""

import cv2
import numpy as np
import pytest
from test_pipeline import counting

from surgical_perception import Calibration, Pipeline, StereoCalibration, StereoDepth, UserError
from surgical_perception.evaluation.thin_things import score_thin_things
from surgical_perception.evaluation.warped_video import WarpedVideo
from surgical_perception.networks.surgical_dino import SurgicalDino
from surgical_perception.sources import open_source
from surgical_perception.sources.masked_stills import find_masked_stills, of_operations
from surgical_perception.sources.rendered import RenderedSource


@pytest.fixture(scope="module")
def video(data):
    """A real instrument of an operation that was held out, over real tissue."""
    stills = find_masked_stills(data / "stills/endoscapes", data / "instrument_masks/endoscapes")
    instrument = max(
        (still.read() for still in of_operations(stills, ("vid004",))), key=lambda x: x[1].mean()
    )
    return WarpedVideo(next(iter(open_source(data / "stereo/hamlyn06"))).image, instrument, 4, frames=8)


def on(mask, points):
    x, y = points.round().astype(int).T
    return mask[y, x]


def test_the_mask_follows_an_instrument_between_the_frames_that_find_it(video, monkeypatch):
    encodings = counting(monkeypatch, SurgicalDino, "encode")
    pipeline = Pipeline(outputs=["tracks", "instruments"], device="cpu")
    for index, image in enumerate(video):
        result, truth = pipeline(image), video.cover(index) > 0.5
        assert 2 * (result.instruments & truth).sum() / (result.instruments.sum() + truth.sum()) > 0.8
        assert len(result.tracks.ids) > 300 and not on(result.instruments, result.tracks.points).any()
    assert len(encodings) <= 4


def test_instruments_are_tracked_when_that_is_asked_for(video):
    tracks = Pipeline(outputs=["tracks"], device="cpu", track_instruments=True)(next(iter(video))).tracks
    assert on(video.cover(0), tracks.points).sum() > 20


def test_one_encoding_gives_mono_depth_and_the_mask(frames, monkeypatch):
    encodings = counting(monkeypatch, SurgicalDino, "encode")
    result = Pipeline(outputs=["depth", "instruments"], device="cpu")(frames[0].image)
    assert len(encodings) == 1 and result.instruments.dtype == bool and result.instruments.shape == (256, 320)


@pytest.mark.parametrize("stereo", [False, True])
def test_what_the_user_ignores_has_no_depth_and_no_tracks(swing, stereo):
    source, (frame, *_) = swing
    ignore = np.zeros((384, 480), np.uint8)
    ignore[:90, :200] = 1
    pipeline = Pipeline(source.rig if stereo else None, device="cpu", ignore=ignore)
    result = pipeline(frame.image, frame.right if stereo else None)
    assert np.isnan(result.depth[:90, :200]).all() and np.isfinite(result.depth[100:, 40:]).mean() > 0.8
    assert not on(ignore, result.tracks.points).any()
    pipeline.ignore = ignore[:100]
    with pytest.raises(UserError, match="mask to ignore is 480x100 but the image is 480x384"):
        pipeline(frame.image, frame.right if stereo else None)


@pytest.mark.parametrize("stereo", [False, True])
def test_a_dark_cavity_at_the_edge_keeps_its_depth(swing, stereo):
    source, (frame, *_) = swing
    y, x = np.mgrid[:384, :480]
    away = np.hypot(x - 200, y)[..., None]
    # The gain falls smoothly, and the two eyes see it in about the same place.
    left, right = (
        (eye * np.clip((away - 110) / 60, 0.022, 1)).round().astype(np.uint8)
        for eye in (frame.image, frame.right)
    )
    assert left[:60, 150:250].max() <= 6
    depth = Pipeline(source.rig if stereo else None, ["depth"], "cpu")(left, right if stereo else None).depth
    assert np.isfinite(depth[:60, 150:250]).mean() > (0.3 if stereo else 0.9)


def test_a_menu_that_is_burnt_into_both_eyes_has_no_depth():
    eyes = [Calibration.pinhole(640, 512, 520, 520, 300 + apart, 256) for apart in (0, 46)]
    rig = StereoCalibration.from_extrinsics(*eyes, np.eye(3), [-0.0042, 0, 0])
    frame = next(iter(RenderedSource(rig=rig, stereo=True)))
    pair = frame.image.copy(), frame.right.copy()
    for eye in pair:
        eye[470:505, 100:540] = 50
        cv2.putText(
            eye, "1 MARYLAND BIPOLAR   2 SCISSORS", (110, 494), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (230,) * 3, 2
        )
    depth = StereoDepth(rig, device="cpu")(*pair).depth
    assert np.isnan(depth[472:503, 110:530]).mean() > 0.97 and np.isfinite(depth[:455]).mean() > 0.85


def test_a_smooth_bright_shaft_along_the_rows_does_not_get_the_tissues_depth(data):
    source = open_source(data / "stereo/hamlyn06")
    left, right = source.first.image.copy(), source.first.right.copy()
    shading = 120 + 130 * np.sqrt(1 - np.linspace(-1, 1, 60) ** 2)[:, None, None]
    left[210:270, 250:], right[210:270, 190:] = shading, shading
    depth = StereoDepth(source.rig, device="cpu")(left, right).depth
    assert np.isnan(depth[212:268, 300:]).mean() > 0.95 and np.isfinite(depth[300:420, 150:550]).mean() > 0.95


def test_threads_and_a_needle_are_right_or_unknown(data):
    source = open_source(data / "stereo/hamlyn06")
    model = StereoDepth(source.rig, device="cpu")
    scores = score_thin_things(model, source.rig, source.first.image, source.first.right, seed=0)
    *threads, needle = scores.values()  # The network alone has 38 to 48% of each wrong.
    assert all(thread.wrong < 0.07 and thread.right > 0.5 for thread in threads) and needle.wrong < 0.15
