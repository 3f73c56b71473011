"""Anchors stay on their tissue, and are not called visible anywhere else."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surgical_perception import Pipeline, UserError
from surgical_perception.evaluation.warped_video import WarpedVideo
from surgical_perception.perception.anchors.keyframe import Found, Keyframe
from surgical_perception.perception.anchors.local_fit import fit_locally

POINTS = np.float32([[100, 60], [60, 150], [150, 100], [230, 40]])


@pytest.fixture(scope="module")
def shared_pipeline():
    return Pipeline(outputs=["anchors"], device="cpu")


@pytest.fixture
def pipeline(shared_pipeline):
    shared_pipeline.remove_anchors()
    shared_pipeline.reset()
    return shared_pipeline


@pytest.fixture(scope="module")
def tissue(swing):
    return np.ascontiguousarray(swing[1][0].image[:256, :320])


def turned(image, degrees, shift=0):
    affine = cv2.getRotationMatrix2D((160, 128), degrees, 1) + np.array([[0, 0, shift], [0, 0, 0]])
    return cv2.warpAffine(image, affine, (320, 256), borderMode=cv2.BORDER_REFLECT), cv2.transform(
        POINTS[None], affine
    )[0]


def test_they_are_found_again_after_a_blackout_and_not_in_another_scene(pipeline, tissue, frames):
    pipeline(tissue)
    ids = pipeline.add_anchors(POINTS)
    for image in (tissue * 0, frames[2].image, frames[2].image):
        anchors = pipeline(image).anchors
        assert not anchors.visible.any() and not anchors.scores.any() and len(anchors.ids) == 4
    pipeline.reset()
    image, truth = turned(tissue, 12, shift=20)
    for _ in range(2):
        anchors = pipeline(image).anchors
    assert anchors.visible.all() and np.array_equal(anchors.ids, ids) and np.isnan(anchors.xyz).all()
    np.testing.assert_allclose(anchors.points, truth, atol=1)


def test_a_covered_one_is_carried_along_hidden(pipeline, tissue, frames):
    pipeline(tissue)
    pipeline.add_anchors(POINTS)
    for step in range(1, 5):
        image, truth = turned(tissue, step, shift=2 * step)
        image[60:140, 120:200] = frames[2].image[100:180, 100:180]
        anchors = pipeline(image).anchors
    assert anchors.visible[[0, 1]].all() and not anchors.visible[2]
    np.testing.assert_allclose(anchors.points, truth, atol=2)


def test_one_on_an_instrument_is_pinned_to_the_tissue_behind_it(pipeline, tissue, caplog):
    pipeline(tissue)
    cover = pipeline._anchors._history[-1].cover
    cover[len(cover) // 3 : len(cover) // 2] = -1
    pipeline.add_anchors(POINTS[:3], outline=True)
    assert "1 of the points, such as 150,100, are on an instrument" in caplog.text
    image, truth = turned(tissue, 3, shift=6)
    anchors = pipeline(image).anchors
    assert anchors.visible.all() and anchors.scores[2] < anchors.scores[:2].min()
    np.testing.assert_allclose(anchors.points, truth[:3], atol=1)


def test_one_is_set_in_the_frame_that_the_user_saw_and_keyframes_stay_few(pipeline, tissue):
    for step in range(14):
        image, truth = turned(tissue, 0, shift=2 * step)
        anchors = pipeline(image).anchors
        pipeline.add_anchors(POINTS[2] + (2 * max(step - 2, 0), 0), frames_ago=min(step, 2))
        pipeline.add_anchors(truth[2])
    np.testing.assert_allclose(anchors.points[anchors.visible] - truth[2], 0, atol=1)
    assert anchors.visible.mean() > 0.5 and len(pipeline._anchors._keyframes) == 12
    pipeline.remove_anchors(anchors.ids[1:])
    assert pipeline(image).anchors.ids[0] == anchors.ids[0] and pipeline.anchor_count == 3


@pytest.mark.parametrize(
    ("points", "options", "cause"),
    [
        ([[320, 5]], {}, "320,5 is not in the image"),
        ([[50, 50], [np.nan, 5]], {}, "nan,5 is not in the image"),
        ([[5, 100]], {}, "5,100 is on the border"),
        ([1, 2, 3], {}, "give Nx2 pixels"),
        ("here", {}, "must be numbers"),
        (POINTS[:2], {"outline": True}, "3 or more for an outline"),
        (POINTS, {"frames_ago": 120}, "no frame 120 before the last"),
        (np.full((1024, 2), 100), {}, "over the limit of 1024"),
    ],
)
def test_a_bad_point_is_named_and_the_others_stay(pipeline, tissue, points, options, cause):
    pipeline(cv2.copyMakeBorder(tissue[:, 40:-40], 0, 0, 40, 40, cv2.BORDER_CONSTANT))
    pipeline.add_anchors(POINTS[0])
    with pytest.raises(UserError, match=cause):
        pipeline.add_anchors(points, **options)
    assert pipeline.anchor_count == 1


def test_a_rig_gives_metres_and_distances(swing, device):
    source, frames = swing
    pipeline = Pipeline(source.rig, ["anchors"], device)
    first = pipeline(frames[0].image, frames[0].right)
    pixels = np.array([[100, 80], [150, 190]])
    assert not first.instruments[tuple(pixels.T[::-1])].any()
    ids = pipeline.add_anchors(pixels)
    for frame in frames[1:]:
        anchors = pipeline(frame.image, frame.right).anchors
    line = np.linspace(*pixels, 25).round().astype(int)
    rays = np.column_stack([line, np.ones(25)]) @ np.linalg.inv(source.calibration.K).T
    path = rays * frames[0].depth_m[tuple(line.T[::-1])][:, None]
    move = np.linalg.inv(frames[-1].pose) @ frames[0].pose
    error_mm = 1000 * np.linalg.norm(anchors.xyz - (path[[0, -1]] @ move[:3, :3].T + move[:3, 3]), axis=1)
    straight, along = anchors.distance_mm(*ids), anchors.distance_mm(*ids, along_surface=True)
    assert error_mm.max() < 0.5
    assert straight == pytest.approx(1000 * np.linalg.norm(path[0] - path[-1]), rel=0.02)
    assert (
        straight
        < along
        == pytest.approx(1000 * np.linalg.norm(np.diff(path, axis=0), axis=1).sum(), rel=0.04)
    )


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_an_affine_motion_is_carried_exactly(seed):
    random = np.random.default_rng(seed)
    affine, places, points = random.normal(size=(2, 3)), *random.uniform(0, 640, (2, 40, 2))
    values, truth = (x @ affine[:, :2].T + affine[:, 2] for x in (places, points))
    fitted = fit_locally(places, values, points)
    np.testing.assert_allclose(fitted.values, truth, atol=1e-4)
    assert fitted.doubts.max() < 1e-4


def test_doubt_grows_with_the_gap_to_what_is_known():
    places = np.mgrid[0:100:10, 0:100:10].reshape(2, -1).T.astype(float)
    bent = places + 5 * np.sin(places / 15)
    near, far = fit_locally(places, bent, np.array([[50.0, 50], [400, 50]])).doubts
    assert far > 5 * near > 0


def test_a_poor_match_with_an_old_keyframe_does_not_move_a_well_carried_one(pipeline, tissue, monkeypatch):
    pipeline(tissue)
    pipeline.add_anchors(POINTS)
    guessed = Found(POINTS + 20, chances=np.zeros(4), doubts_px=np.full(4, 15.0))
    monkeypatch.setattr(Keyframe, "find", lambda *_: guessed)
    for _ in range(5):
        anchors = pipeline(tissue).anchors
    assert not anchors.visible.any()
    np.testing.assert_allclose(anchors.points, POINTS, atol=0.5)


def test_the_warp_has_an_inverse(tissue):
    video = WarpedVideo(tissue)
    np.testing.assert_allclose(video.on_tissue(140, video.in_frame(140, POINTS)), POINTS, atol=0.01)
