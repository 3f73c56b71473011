from dataclasses import replace

import numpy as np

from surgical_perception import Calibration
from surgical_perception.camera.lens import rectification_map, rectified_image, to_raw_points

CAMERA = Calibration.pinhole(640, 512, 600, 600, 320, 256)


def test_the_map_agrees_with_the_points_up_to_the_corners():
    camera = replace(CAMERA, D=[-0.2, 0.05, 0.001, 0, 0])
    points = np.array([[0, 0], [639, 0], [639, 511], [100, 300]])
    mapped = rectification_map(camera)[points[:, 1], points[:, 0]]
    np.testing.assert_allclose(mapped, to_raw_points(camera, points), atol=1e-3)
    assert rectification_map(CAMERA) is None


def test_a_lens_that_folds_back_is_black_from_the_fold_outwards():
    wide = replace(CAMERA, D=[-0.5, 0, 0, 0, 0], P=Calibration.pinhole(640, 512, 150, 150, 320, 256).P)
    image = rectified_image(np.full((512, 640), 255, np.uint8), wide)
    radius = np.hypot(*np.meshgrid(np.arange(640) - 320, np.arange(512) - 256))
    fold = 150 / np.sqrt(3 * 0.5)
    assert not image[radius > fold + 1].any() and image[radius < 65].all()


def test_nothing_is_kept_beyond_a_rational_lenss_thin_fold():
    # The denominator is 0 at 200 px, and the numerator just beside it.
    D = [-8.99, 0, 0, 0, 0, -9, 0, 0]
    pixels = rectification_map(replace(CAMERA, D=D, distortion_model="rational_polynomial"))
    radius = np.hypot(*np.meshgrid(np.arange(640) - 320, np.arange(512) - 256))
    assert (pixels[radius > 202] < 0).all() and (pixels[radius < 185] > 0).all()
