from dataclasses import replace

import cv2
import numpy as np
import pytest

from surgical_perception import Calibration, MonoDepth, StereoCalibration, StereoDepth
from surgical_perception.evaluation import stereo
from surgical_perception.evaluation.reference_depth import CT_SURFACE, ct_depth
from surgical_perception.perception.fill import fill_holes
from surgical_perception.sources import open_source
from surgical_perception.sources.rendered import RenderedSource


@pytest.fixture(scope="module")
def scene():
    source = RenderedSource(1003, stereo=True)
    return source.rig, next(iter(source))


@pytest.fixture(scope="module")
def shared_model(device, scene):
    return StereoDepth(scene[0], device=device)


@pytest.fixture
def model(shared_model, scene):
    shared_model.rig = scene[0]
    shared_model.reset()
    return shared_model


def lowered(image, rows):
    return np.pad(image, ((rows, 0), (0, 0), (0, 0)))[:-rows]


@pytest.mark.parametrize("condition", stereo.CONDITIONS)
def test_it_has_at_most_half_of_sgbms_bad_pixels_and_fewer_than_dis(model, scene, condition):
    rig, frame = scene
    pair = stereo.under(condition, frame.image, frame.right, seed=0)
    found = stereo.disparities(model, rig, *pair)
    scores = stereo.score_pair(
        rig, frame.image, frame.right, stereo.true_disparity(rig, frame.depth_m), found
    )
    assert scores["ours"].bad_1px < min(scores["SGBM"].bad_1px / 2, scores["DIS"].bad_1px)


def test_depth_is_in_metres_and_what_one_eye_cannot_see_is_unknown(model, scene):
    rig, frame = scene
    result = model(frame.image, frame.right)
    error = np.abs(result.depth / frame.depth_m - 1)
    assert np.nanmedian(error) < 0.003
    assert (error > 0.1).mean() < 0.005
    np.testing.assert_allclose(
        result.depth * result.disparity,
        np.where(result.depth > 0, rig.focal_px * rig.baseline_m, np.nan),
        rtol=1e-5,
    )
    assert np.isnan(result.depth[np.isnan(stereo.true_disparity(rig, frame.depth_m))]).mean() > 0.85
    np.testing.assert_array_equal(result.confidence > 0, np.isfinite(result.depth))
    assert result.check.vertical_px < 0.1 and not result.check.warning


def test_the_confidence_is_the_chance_of_being_within_a_pixel(model, scene):
    rig, frame = scene
    result = model(*stereo.under("noise 20", frame.image, frame.right, seed=0))
    right = np.abs(result.disparity - rig.focal_px * rig.baseline_m / frame.depth_m) < 1
    for low, high in ((0.5, 0.8), (0.8, 1)):
        chosen = (result.confidence > low) & (result.confidence <= high)
        assert right[chosen].mean() == pytest.approx(result.confidence[chosen].mean(), abs=0.15)


@pytest.mark.parametrize("depth_m", [0.015, 0.07, 0.3])
def test_a_wall_from_15_to_300_mm_at_a_da_vincis_size(model, scene, depth_m):
    model.rig = rig = RenderedSource(width=1280, height=1024).rig
    texture = cv2.resize(scene[1].image, (1600, 1024), interpolation=cv2.INTER_CUBIC)
    shift = np.float32([[1, 0, -rig.focal_px * rig.baseline_m / depth_m], [0, 1, 0]])
    depth = model(texture[:, :1280], cv2.warpAffine(texture, shift, (1280, 1024))).depth[:, 300:]
    assert np.isfinite(depth).mean() > 0.95
    assert np.nanmedian(depth) == pytest.approx(depth_m, rel=0.015)


def test_the_border_glare_and_a_covered_eye_are_unknown(model, scene):
    _, frame = scene
    y, x = np.mgrid[:512, :640]
    border, glare = np.hypot(x - 320, y - 256) > 290, np.hypot(x - 300, y - 200) < 20
    left, right = (np.where(border[..., None], np.uint8(14), image) for image in (frame.image, frame.right))
    left[glare] = 255
    depth = model(left, right).depth
    assert np.isnan(depth[np.hypot(x - 320, y - 256) > 291]).all() and np.isnan(depth[glare]).mean() > 0.9
    assert np.isfinite(depth[~border]).mean() > 0.75
    for grey in (0, 255):
        assert np.isnan(model(left, np.full_like(right, grey)).depth).all()


def test_a_fine_speckle_has_depth_and_a_noisy_covered_lens_has_none(model, scene):
    random = np.random.default_rng(0)
    speckle = cv2.GaussianBlur(random.uniform(0, 255, (512, 670)), (0, 0), 1)[..., None] * (1.2, 0.8, 0.7)
    speckle = speckle.clip(0, 255).astype(np.uint8)
    assert np.nanmedian(model(speckle[:, :640], speckle[:, 30:]).disparity) == pytest.approx(30, abs=0.1)
    y, x = np.mgrid[:512, :640]
    glow = (1 - np.hypot(x - 320, y - 256)[..., None] ** 2 / 4e5) * (140, 40, 30)
    for sigma in (3, 12, 25, 45):
        eyes = [(glow + random.normal(0, sigma, glow.shape)).clip(0, 255).astype(np.uint8) for _ in range(2)]
        assert np.isnan(model(*eyes).depth).all()


def test_a_vertical_error_is_measured_then_warned_of_then_refused(model, scene):
    _, frame = scene
    warned = model(frame.image, lowered(frame.right, 2))
    assert warned.check.vertical_px == pytest.approx(2, abs=0.1) and "calibrate again" in warned.check.warning
    assert np.nanmedian(np.abs(warned.depth / frame.depth_m - 1)) < 0.004
    refused = model(frame.image, lowered(frame.right, 9))
    assert "above the limit of 6.4 px" in refused.check.problem
    assert np.isnan(refused.depth).all()
    assert np.isnan(model(frame.image, np.roll(frame.right, 200, axis=0)).depth).all()


@pytest.mark.parametrize("centres_apart_px", [0, 46])
def test_swapped_eyes_are_named_even_where_they_give_a_plausible_scene(model, centres_apart_px):
    eyes = [Calibration.pinhole(640, 512, 520, 520, 300 + shift, 256) for shift in (0, centres_apart_px)]
    model.rig = rig = StereoCalibration.from_extrinsics(*eyes, np.eye(3), [-0.0042, 0, 0])
    frame = next(iter(RenderedSource(rig=rig, stereo=True)))
    for swapped in (False, True, True, False):
        result = model(*(frame.image, frame.right)[:: -1 if swapped else 1])
        assert result.check.swapped is swapped
        assert np.isnan(result.depth).all() == swapped


def test_a_larger_working_size_still_matches(device, scene):
    rig, frame = scene
    eyes = [
        replace(eye, width=1280, height=1024, K=np.diag([2, 2, 1]) @ eye.K, P=np.diag([2, 2, 1]) @ eye.P)
        for eye in (rig.left, rig.right)
    ]
    left, right, truth = (cv2.resize(x, (1280, 1024)) for x in (frame.image, frame.right, frame.depth_m))
    depth = StereoDepth(StereoCalibration(*eyes), device=device, working_px=1280)(left, right).depth
    assert (np.abs(depth / truth - 1) < 0.02).mean() > 0.8


def test_raw_distorted_images_agree_with_a_ct_scan(model, data):
    source = open_source(data / "stereo/open_cas", stereo=True)
    (frame,), model.rig = source, source.rig
    truth = stereo.true_disparity(
        source.rig, ct_depth(data / "stereo/open_cas" / CT_SURFACE, source.rig.left)
    )
    found = {"ours": model(frame.image, frame.right).disparity}
    assert stereo.score_pair(source.rig, frame.image, frame.right, truth, found)["ours"].median_mm < 0.6


def test_holes_are_filled_at_the_scale_around_them_and_nothing_else_changes(scene):
    _, frame = scene
    holed = frame.depth_m.copy()
    holed[200:260, 100:180] = holed[:, :30] = np.nan
    hole = np.isnan(holed)
    drifting = (frame.depth_m * np.linspace(2, 3, 640)).astype(np.float32)
    for relative, tolerance in ((drifting, 0.025), (MonoDepth()(frame.image).depth, 0.04)):
        filled = fill_holes(holed, relative)
        np.testing.assert_array_equal(filled[~hole], holed[~hole])
        assert np.median(np.abs(filled / frame.depth_m - 1)[hole]) < tolerance
    assert np.isnan(fill_holes(np.full_like(holed, np.nan), drifting)).all()
