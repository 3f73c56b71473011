from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional as F

from surgical_perception import Calibration, MonoDepth, UserError
from surgical_perception.evaluation.depth import score_depth
from surgical_perception.evaluation.reference_depth import frames_with_depth
from surgical_perception.perception.stages.mono import steady_depth
from surgical_perception.perception.stages.view import View
from surgical_perception.runtime.weights import load_depth_network
from surgical_perception.sources.render.dice import Dice


@pytest.fixture(scope="module")
def model(device):
    return MonoDepth(device=device)


def behind_border(image, black=(0, 0, 0)):
    y, x = np.mgrid[: image.shape[0], : image.shape[1]]
    radius = np.hypot(x - image.shape[1] / 2, y - image.shape[0] / 2) / (0.42 * image.shape[1])
    return np.where(radius[..., None] < 1, image, np.array(black, np.uint8)), radius


def test_the_fast_path_is_within_half_a_percent_of_plain_fp32(model, frames):
    network, info = load_depth_network()
    network.encoder.resize(info.network.input_px_on(model.device))
    side = network.input_px

    @torch.no_grad()
    def apart(depth, small):
        plain = F.interpolate(network(small), depth.shape, mode="bilinear")[0, 0].numpy()
        return np.nanmean(np.abs(depth / plain - 1))

    with_another_filter = []
    for frame in frames:
        image = torch.from_numpy(cv2.resize(frame.image, (1280, 1024)))
        depth, planes = model.alone(image.numpy()), image.permute(2, 0, 1)[None] / 255
        assert apart(depth, View(image, None).colour((side, side))) < 0.005
        with_another_filter.append(apart(depth, F.interpolate(planes, side, mode="bilinear", antialias=True)))
    assert np.mean(with_another_filter) < 0.005 and max(with_another_filter) < 0.01


def test_unseen_rendered_scenes_have_half_a_flat_planes_error(model, frames):
    score = score_depth(model.alone, frames)
    assert score.model.abs_rel < 0.5 * score.flat_plane.abs_rel
    assert score.model.coverage > 0.97


@pytest.mark.parametrize(("name", "limit"), [("c3vd", 0.2), ("stereo/hamlyn_heart", 0.035)])
def test_real_data_that_was_kept_out_of_training(model, data, name, limit):
    assert name.split("/")[-1] not in model.info.training_data
    score = score_depth(model.alone, frames_with_depth(data / name))
    assert score.model.abs_rel < limit


@pytest.mark.parametrize("black", [(0, 0, 0), (16, 16, 16), (22, 2, 4)])
def test_the_border_is_nan_and_leaves_no_ghost(model, frames, black):
    image, radius = behind_border(frames[0].image, black)
    cv2.putText(image, "REC", (2, 40), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))
    depth = model.alone(image)
    assert np.isnan(depth[radius > 1.005]).all()
    assert np.isfinite(depth[radius < 0.92]).all()
    ratio = depth / model.alone(frames[0].image)
    rim = np.nanmedian(ratio[radius > 0.85]) / np.median(ratio[radius < 0.6])
    assert rim == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (120, 30, 25), (128, 128, 128)])
@pytest.mark.parametrize("sigma", [0, 3, 12])
def test_a_black_white_or_covered_lens_gives_no_depth(model, colour, sigma):
    _, radius = behind_border(np.zeros((480, 640, 3), np.uint8))
    glow = np.array(colour) * (1.1 - 0.3 * radius[..., None] ** 2)
    image = (glow + np.random.default_rng(0).normal(0, sigma, glow.shape)).clip(0, 255).astype(np.uint8)
    assert np.isnan(model(image).depth).all()
    assert np.isnan(model(behind_border(image)[0]).depth).all()


def test_sensor_noise_on_a_still_scene_does_not_flicker(model, frames):
    image = cv2.resize(frames[1].image, (1280, 1024))
    random = np.random.default_rng(0)
    a, b = ((image + random.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8) for _ in range(2))
    assert np.nanmean(np.abs(model.alone(a) / model.alone(b) - 1)) < 0.005


def test_over_a_video_flicker_halves_and_a_cut_leaves_no_trace(model, frames):
    random = np.random.default_rng(0)
    video = [
        (frames[1].image + random.normal(0, 4, (256, 320, 3))).clip(0, 255).astype(np.uint8) for _ in range(4)
    ]
    video.append(frames[2].image)
    alone = np.array([model.alone(image) for image in video])
    model.reset()
    steady = np.array([model(image).depth for image in video])
    flicker = [np.nanmean(np.abs(np.diff(np.log(depths[:4]), axis=0))) for depths in (alone, steady)]
    assert flicker[1] < 0.5 * flicker[0]
    np.testing.assert_array_equal(steady[4], alone[4])


def test_steadying_follows_the_flow_and_never_trails_by_over_one_and_a_half_percent():
    view = View(torch.full((64, 64, 3), 99, dtype=torch.uint8), None)
    dice = Dice(0, 1)
    depth = 0.06 * (0.2 * dice.clouds(1, 8, 64, 64)).exp()
    before = steady_depth(depth, view, None, None)
    for spread in (0.003, 0.03, 0.3):
        now = depth * dice.normal(spread, 1, 64, 64).exp()
        assert 0.002 < (steady_depth(now, view, before, None).depth / now - 1).abs().max() < 0.015

    moved, flow = depth.roll(8, 3), torch.tensor([8 / 64, 0]).view(1, 2, 1, 1).repeat(1, 1, 4, 4)
    change = steady_depth(1.01 * moved, view, before, flow).depth / moved - 1
    assert change[..., 8:].abs().max() < 0.003
    assert (change[..., :8] - 0.01).abs().max() < 1e-5  # What has just come into view has no past.


def test_another_input_size_gives_about_the_same_depth(model, frames, device):
    ratio = MonoDepth(device=device, mono_px=280).alone(frames[0].image) / model.alone(frames[0].image)
    assert 0.001 < np.nanmean(np.abs(ratio - 1)) < 0.05
    with pytest.raises(UserError, match="multiple of 14 up to 1036 px, not 300"):
        MonoDepth(mono_px=300)


def test_strides_and_read_only_arrays_change_nothing(model, frames):
    image = frames[2].image
    expected = model.alone(image)
    read_only = image.copy()
    read_only.flags.writeable = False
    for variant in (
        image[..., ::-1].copy()[..., ::-1],
        np.pad(image, ((0, 0), (0, 5), (0, 0)))[:, :-5],
        read_only,
    ):
        np.testing.assert_array_equal(model(variant).depth, expected)
    assert (expected.shape, expected.dtype) == ((256, 320), np.float32)


def test_with_a_calibration_the_depth_is_that_of_the_rectified_image(device, frames):
    camera = replace(Calibration.pinhole(320, 256, 260, 260, 160, 128), D=[0.25, 0, 0, 0, 0])
    result = MonoDepth(camera, device=device)(frames[0].image)
    expected = cv2.undistort(frames[0].image, camera.K, camera.D)
    assert np.abs(result.image.astype(int) - expected).mean() < 0.5
    assert np.isnan(result.depth[expected.max(axis=2) == 0]).all()
    assert np.isfinite(result.depth[40:-40, 40:-40]).all()
    with pytest.raises(UserError, match="the image is 160x256 but the calibration is for 320x256"):
        MonoDepth(camera, device=device)(frames[0].image[:, :160])


@pytest.mark.parametrize(
    "image", [np.zeros((64, 64), np.uint8), np.zeros((64, 64, 3)), np.zeros((16, 9000, 3), np.uint8), "a.png"]
)
def test_what_is_not_an_image_is_refused(model, image):
    with pytest.raises(UserError, match="an image"):
        model(image)
