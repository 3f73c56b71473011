"""One pass gives every output, and a frame that follows another is as right as a first one."""

import cv2
import numpy as np
import pytest
from agreement import assert_same_map

from surgical_perception import Pipeline, StereoDepth, Tracker, UserError
from surgical_perception.camera import rectify
from surgical_perception.networks.cmmcan import Cmmcan
from surgical_perception.perception.stages import view


def counting(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(1) or real(*arguments))
    return calls


def test_it_gives_what_the_single_classes_give(swing, device):
    source, frames = swing
    pipeline, depth, tracker = (kind(source.rig, device=device) for kind in (Pipeline, StereoDepth, Tracker))
    for frame in frames[:3]:
        both, alone, tracks = (model(frame.image, frame.right) for model in (pipeline, depth, tracker))
    assert both.is_metric and both.disparity is None and both.mono_depth is None
    assert_same_map(alone.depth, both.depth)
    assert np.nanmedian(np.abs(both.depth / frames[2].depth_m - 1)) < 0.004
    np.testing.assert_allclose(both.tracks.xyz, tracks.xyz, atol=1e-5)
    x, y = both.tracks.points.round().astype(int).T
    assert np.nanmedian(np.abs(both.tracks.xyz[:, 2] - both.depth[y, x])) < 1e-5


def test_depth_and_tracks_share_one_encoding_and_follow_a_knocked_rig(swing, monkeypatch):
    source, video = swing
    encodings, pipeline = counting(monkeypatch, Cmmcan, "encode"), Pipeline(source.rig, device="cpu")
    for frame in video[:4]:
        before = pipeline(frame.image, frame.right)
    assert len(encodings) == 4
    knocked = pipeline(video[4].image, np.roll(video[4].right, 5, axis=0))
    assert knocked.check.vertical_px == pytest.approx(5, abs=0.15)
    assert knocked.tracks.ages.max() == 4 and np.isin(before.tracks.ids, knocked.tracks.ids).mean() > 0.8
    assert np.nanmedian((knocked.tracks.points_right - knocked.tracks.points)[:, 1]) == pytest.approx(
        5, abs=0.2
    )


def test_a_video_starts_warm_and_is_as_right_until_a_cut(swing, monkeypatch):
    source, video = swing
    colds, pipeline = counting(monkeypatch, Cmmcan, "match_coarsely"), Pipeline(source.rig, ["depth"], "cpu")
    warm = [pipeline(frame.image, frame.right).depth for frame in video[:3]][-1]
    assert len(colds) == 1
    pipeline(video[3].image[::-1].copy(), video[3].right[::-1].copy())
    assert len(colds) == 2
    pipeline.reset()
    cold = pipeline(video[2].image, video[2].right).depth
    right = [np.mean(np.abs(depth / video[2].depth_m - 1) < 0.02) for depth in (cold, warm)]
    assert right[1] > right[0] - 0.005 > 0.7


def test_an_instrument_that_enters_at_once_is_as_right_as_in_a_first_frame(swing, frames):
    source, (frame, *_) = swing
    shaft, texture = np.zeros((384, 480), np.uint8), cv2.resize(frames[1].image, (480, 384))[..., ::-1]
    cv2.line(shaft, (470, 380), (250, 150), 1, 50)
    left = np.where(shaft[..., None], texture, frame.image)
    right = np.where(np.roll(shaft, -90, axis=1)[..., None], np.roll(texture, -90, axis=1), frame.right)
    pipeline = Pipeline(source.rig, ["disparity"], "cpu")
    cold = pipeline(left, right).disparity
    pipeline.reset()
    pipeline(frame.image, frame.right)
    warm = pipeline(left, right).disparity
    right_share = [(np.abs(disparity[shaft > 0] - 90) < 1).mean() for disparity in (cold, warm)]
    assert right_share[1] > max(0.85, right_share[0] - 0.02)


def test_each_eye_is_rectified_once(monkeypatch, tmp_path):
    from surgical_perception.benchmarks.clip import read_loop, write_clip

    write_clip(tmp_path / "clip", 320, 256, 2)
    rig, pairs = read_loop(tmp_path / "clip")
    pipeline = Pipeline(rig, ["depth", "tracks", "mono_depth"], "cpu")
    pipeline(*pairs[0])
    assert view.rectify is rectify.rectify
    calls = counting(monkeypatch, view, "rectify")
    assert np.isfinite(pipeline(*pairs[1]).mono_depth).any() and len(calls) == 2


def test_without_a_rig_depth_is_relative(frames):
    result = Pipeline(device="cpu")(frames[0].image)
    assert not result.is_metric and result.confidence is None and result.image is frames[0].image
    assert np.isfinite(result.depth).mean() > 0.9 and np.isnan(result.tracks.xyz).all()


def test_a_missing_backbone_costs_only_what_needs_it(swing, tmp_path):
    source, (frame, *_) = swing
    pipeline = Pipeline(source.rig, backbone=tmp_path, device="cpu")
    assert "no monocular depth" in pipeline.missing and "instruments are not excluded" in pipeline.missing
    assert np.nanmedian(pipeline(frame.image, frame.right).depth / frame.depth_m) == pytest.approx(
        1, abs=0.01
    )
    result = Pipeline(backbone=tmp_path, device="cpu")(frame.image)
    assert result.depth is None and len(result.tracks.ids) > 100
    with pytest.raises(UserError, match=r"has no model\.safetensors"):
        Pipeline(outputs=["depth"], backbone=tmp_path)


def test_bad_arguments_are_named(frames):
    with pytest.raises(UserError, match="no output 'colour'"):
        Pipeline(outputs=["colour"])
    with pytest.raises(UserError, match=r"cannot be a str; give StereoCalibration\.load"):
        Pipeline("calibration")
    with pytest.raises(UserError, match="a right image needs a rig"):
        Pipeline(outputs=["tracks"])(frames[0].image, frames[0].right)
