from itertools import combinations

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surgical_perception import Matcher
from surgical_perception.evaluation import homography
from surgical_perception.perception.spread import spread_evenly
from surgical_perception.sources.images import find_images, read_image


@pytest.fixture(scope="module")
def matcher(device):
    return Matcher(device=device)


def shifted(image, x, y):
    return cv2.warpAffine(
        image, np.float32([[1, 0, x], [0, 1, y]]), image.shape[1::-1], flags=cv2.INTER_CUBIC
    )


def touches(points, mask):
    x, y = points.round().astype(int).T
    return mask[y, x]


@pytest.mark.parametrize("size", [(97, 75), (320, 256), (854, 480), (1920, 1080)])
def test_matches_are_subpixel_and_best_first_at_any_size(matcher, frames, size):
    a = cv2.resize(frames[0].image, size, interpolation=cv2.INTER_CUBIC)
    shift = np.array([0.0517, -0.0333]) * size
    found = matcher(a, shifted(a, *shift), max_matches=100)
    assert len(found.scores) == 100
    assert np.median(np.linalg.norm(found.points_b - found.points_a - shift, axis=1)) < max(
        0.3, size[0] / 2500
    )
    assert (np.diff(found.scores) <= 0).all() and 0.5 < found.scores[-1] <= found.scores[0] <= 1
    assert (np.histogram2d(*found.points_a.T, bins=3, range=[(0, size[0]), (0, size[1])])[0] >= 2).all()


def test_each_point_is_in_its_own_images_pixels(matcher, frames):
    found = matcher(frames[1].image, cv2.resize(frames[1].image, (640, 768), interpolation=cv2.INTER_CUBIC))
    assert np.abs(found.points_b - ((found.points_a + 0.5) * (2, 3) - 0.5)).mean() < 0.15


@pytest.mark.parametrize("degrees", [50, -95, 180])
def test_any_roll_is_matched(matcher, frames, degrees):
    roll = cv2.getRotationMatrix2D((160, 128), degrees, 1)
    found = matcher(frames[1].image, cv2.warpAffine(frames[1].image, roll, (320, 256)))
    error_px = np.linalg.norm(cv2.transform(found.points_a[None], roll)[0] - found.points_b, axis=1)
    assert len(error_px) > 500 and np.percentile(error_px, 95) < 1


def test_no_match_lies_on_the_border_a_highlight_or_an_overlay(matcher, frames):
    scene = cv2.resize(frames[1].image, (640, 512), interpolation=cv2.INTER_CUBIC)
    border, glare, text = np.zeros((3, 512, 640), np.uint8)
    border[:] = 1
    cv2.circle(border, (320, 256), 300, 0, -1)
    cv2.circle(glare, (400, 330), 14, 1, -1)
    scene[glare > 0] = 255
    a, b = scene.copy(), shifted(scene, 9, 4)
    for row, colour in (
        (120, (255, 255, 255)),
        (200, (40, 220, 60)),
        (400, (150, 150, 150)),
        (440, (20, 20, 20)),
    ):
        line = (
            cv2.putText(np.zeros_like(text), "ARM 2 12:03", (190, row), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)
            > 127
        )
        a[line], b[line], text[line] = colour, colour, 1
    a[border > 0], b[border > 0] = 16, 16
    found = matcher(a, b)
    assert len(found.scores) == 1024
    assert not touches(found.points_a, (border | glare | text) > 0).any()
    assert not touches(found.points_b, (border | text) > 0).any()
    assert np.abs(found.points_b - found.points_a - (9, 4)).mean() < 0.2


def test_unrelated_black_and_noise_images_give_next_to_nothing(matcher, frames):
    noise = np.random.default_rng(0).integers(0, 256, (2, 256, 320, 3), np.uint8)
    black = np.zeros_like(noise[0])
    images = [frame.image for frame in frames[:4]] + [black, *noise]
    for a, b in [*combinations(images, 2), (black, black)]:
        assert len(matcher(a, b).scores) < 10


def test_unrelated_real_stills_give_next_to_nothing(matcher, data):
    stills = [read_image(find_images(data / "stills/endoscapes" / name)[0]) for name in ("vid004", "vid039")]
    stills += map(read_image, find_images(data / "stills/cholect50/VID75")[::40])
    for a, b in combinations(stills, 2):
        assert len(matcher(a, b).scores) < 10


@pytest.mark.parametrize(
    ("condition", "auc", "precision"),
    [("clean", 0.96, 0.995), ("noise 20", 0.8, 0.98), ("noise 45", 0.6, 0.95)],
)
def test_homographies_of_an_operation_kept_out_of_training(matcher, data, condition, auc, precision):
    stills = [read_image(file) for file in find_images(data / "stills/cholect50/VID75")[::9]]
    pairs = homography.warped_pairs(stills, condition, warps=1)
    score = homography.score_homographies([(pair, matcher(pair.a, pair.b)) for pair in pairs])
    assert score.ransac_auc_5px > auc
    assert score.precision > precision


@given(st.integers(0, 999), st.integers(0, 300), st.integers(0, 300))
def test_spreading_picks_distinct_points_best_first(seed, available, count):
    random = np.random.default_rng(seed)
    points, scores = random.uniform(0, 100, (available, 2)), random.uniform(size=available)
    chosen = spread_evenly(points, scores, count, (100, 100))
    assert len(set(chosen)) == len(chosen) == min(available, count)
    assert (np.diff(scores[chosen]) <= 0).all()
