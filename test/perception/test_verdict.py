"""The checks catch each mishap on a raw rig like an Xi, and raise no false alarm."""

from dataclasses import replace
from itertools import islice, pairwise

import cv2
import numpy as np
import pytest

from surgical_perception import Calibration, MonoDepth, StereoCalibration, StereoDepth, Tracker
from surgical_perception.camera.disparity import relative_depth
from surgical_perception.camera.lens import rectified_image
from surgical_perception.sources import open_source
from surgical_perception.sources.rendered import RenderedSource

RIG = StereoCalibration.from_extrinsics(
    replace(Calibration.pinhole(320, 256, 262, 261, 149, 133), D=[-0.18, 0.06, 0, 0, 0]),
    replace(Calibration.pinhole(320, 256, 260, 260, 173, 126), D=[-0.15, 0.04, 0, 0, 0]),
    cv2.Rodrigues(np.array([0.008, -0.004, 0.012]))[0],
    [-0.0043, 0.00006, -0.00008],
)


@pytest.fixture(scope="module")
def moving():
    return list(islice(RenderedSource(rig=RIG, stereo=True, frame_count=12), 1, 5))


@pytest.fixture(scope="module", params=[StereoDepth, Tracker])
def shared_model(request, device):
    return request.param(RIG, device=device)


@pytest.fixture
def cause_of(shared_model):
    shared_model.reset()

    def run(left, right):
        result = shared_model(left, right)
        z = result.xyz[:, 2] if isinstance(shared_model, Tracker) else result.depth
        assert np.isfinite(z).any() == result.check.allows_metres
        return None if result.check.allows_metres else result.check.cause

    return run


def noisy(image, seed, sigma=3):
    return (image + np.random.default_rng(seed).normal(0, sigma, image.shape)).clip(0, 255).astype(np.uint8)


def shifted(image, x, y):
    return cv2.warpAffine(image, np.array([[1.0, 0, x], [0, 1, y]]), image.shape[1::-1])


@pytest.mark.parametrize("eye", [0, 1])
def test_a_frozen_eye_has_no_metres_until_it_moves_again(cause_of, moving, eye):
    def with_frozen(frame, seed):
        views = [frame.image, frame.right]
        views[eye] = noisy((moving[0].image, moving[0].right)[eye], seed, 0.5)  # as a codec leaves it
        return views

    causes = [cause_of(*with_frozen(frame, seed)) for seed, frame in enumerate(moving)]
    assert causes == [None, "frozen", "frozen", "frozen"]
    assert cause_of(moving[3].image, moving[3].right) is None


def test_a_still_scene_keeps_its_metres_whatever_one_eye_s_noise_or_gain_does(cause_of, moving):
    left, right = moving[0].image, moving[0].right
    rights = [right, right, noisy(right, 0, 8), (right * 0.8).astype(np.uint8), right]
    assert [cause_of(left, view) for view in rights] == [None] * 5
    assert [cause_of(noisy(left, seed), noisy(right, seed + 9)) for seed in range(2)] == [None] * 2


def test_one_image_on_both_eyes_even_through_two_noisy_inputs(cause_of, moving):
    assert cause_of(noisy(moving[0].image, 0), noisy(moving[0].image, 1)) == "one_image"


def test_a_scene_at_the_distance_where_the_eyes_converge_is_not_one_image():
    eyes = [Calibration.pinhole(320, 256, 260, 260, 150 + apart, 128) for apart in (0, 17)]
    rig = StereoCalibration.from_extrinsics(*eyes, np.eye(3), [-0.0042, 0, 0])
    frame = next(iter(RenderedSource(rig=rig, stereo=True)))
    result = StereoDepth(rig)(frame.image, frame.right)
    assert result.check.cause is None and abs(np.nanmedian(result.disparity)) < 2


def test_images_that_were_rectified_under_another_name(cause_of, moving):
    views = rectified_image(moving[0].image, RIG.left), rectified_image(moving[0].right, RIG.right)
    assert cause_of(*views) == "rectified_twice"


def test_a_stale_rig_is_not_called_swapped(cause_of, moving):
    assert cause_of(moving[0].image, shifted(moving[0].right, 24, 7)) == "stale"


def test_metres_do_not_flicker_at_the_limit_and_return_well_below_it(shared_model, cause_of, moving):
    left, right = moving[0].image, moving[0].right
    px_per_doubt = 1 / shared_model(left, shifted(right, 0, 1)).check.scale_doubt
    doubts = [0.09, 0.11, 0.09, 0.11, 0.09, 0.09, 0.05]
    causes = [cause_of(left, shifted(right, 0, doubt * px_per_doubt)) for doubt in doubts]
    assert causes == [None, *["stale"] * 5, None]


@pytest.mark.parametrize("sideways_px", [3, 24])
def test_a_stale_rig_keeps_its_disparity_and_the_scene_s_shape(moving, sideways_px):
    model, frame = StereoDepth(RIG), moving[0]
    good = model(frame.image, frame.right)
    model.reset()
    stale = model(frame.image, shifted(frame.right, sideways_px, 3))
    assert stale.check.cause == "stale" and np.isnan(stale.depth).all()
    assert np.nanmedian(good.disparity - stale.disparity) == pytest.approx(sideways_px, rel=0.1)
    shape = relative_depth(RIG, stale.disparity, stale.check.vertical_px)
    known = np.isfinite(shape + good.depth)
    assert np.corrcoef(1 / shape[known], 1 / good.depth[known])[0, 1] > 0.9


def test_real_sequences_keep_their_metres(data, device):
    for folder in sorted((data / "stereo").iterdir()):
        source = open_source(folder)
        model = StereoDepth(source.rig, device=device, working_px=384)
        assert all(model(f.image, f.right).check.allows_metres for f in islice(source, 0, 12, 2)), folder


def test_a_beating_heart_is_never_called_frozen(data):
    model = StereoDepth(StereoCalibration.pinhole(360, 288, 400, 0.005))
    frames = islice(open_source(data / "stereo_video/hamlyn_heart"), 12)
    assert {model(frame.image, frame.right).check.cause for frame in frames} <= {None, "rows_apart"}


def colour_bars():
    colours = [(191, 191, 191), (191, 191, 0), (0, 191, 191), (0, 191, 0), (191, 0, 191), (191, 0, 0)]
    bars = np.array([colours] * 4, np.uint8)
    bars[3] = bars[3, ::-1] // 2
    return cv2.resize(bars, (640, 480), interpolation=cv2.INTER_NEAREST)


def screen(colour):
    image = np.full((480, 640, 3), colour, np.uint8)
    return cv2.putText(image, "NO SIGNAL", (90, 260), cv2.FONT_HERSHEY_SIMPLEX, 2.5, (255, 255, 255), 8)


@pytest.fixture(scope="module")
def mono(device):
    return MonoDepth(device=device)


@pytest.mark.parametrize("sigma", [0, 4])
@pytest.mark.parametrize("image", [colour_bars(), screen((0, 0, 200)), screen(0), screen(90)])
def test_a_capture_card_s_own_picture_has_no_mono_depth(mono, image, sigma):
    result = mono(noisy(image, 0, sigma))
    assert np.isnan(result.depth).all() and "signal" in result.check.warning


@pytest.mark.parametrize(("join", "packing"), [(np.hstack, "side_by_side"), (np.vstack, "stacked")])
def test_two_eyes_in_one_image_have_no_mono_depth(mono, moving, join, packing):
    result = mono(join([moving[0].image, moving[0].right]))
    assert np.isnan(result.depth).all() and f"--packing {packing}" in result.check.problem
    unrelated = [frame.image[::-1, ::-1] if index else frame.image for index, frame in enumerate(moving[:2])]
    assert mono(cv2.resize(join(unrelated), (400, 300))).check.cause is None


def test_real_stills_are_single_views_of_a_scene(mono, data):
    firsts = [next(iter(open_source(folder))).image for folder in sorted(data.glob("stills/*/*"))[::4]]
    for before, image in pairwise(firsts):
        mono(np.zeros_like(before))  # After a blank frame, it looks again.
        assert mono(image).check.cause is None
