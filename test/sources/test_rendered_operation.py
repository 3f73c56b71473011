import cv2
import numpy as np
import pytest

from surgical_perception.errors import UserError
from surgical_perception.sources import open_source
from surgical_perception.sources.rendered_operation import RenderedOperation


def at(plane, pixels):
    return cv2.remap(plane, pixels[None].astype(np.float32), None, cv2.INTER_LINEAR)[0]


def test_true_paths_stay_on_their_tissue_while_it_breathes():
    source = RenderedOperation(23, 200, 160, frame_count=2, stereo=False, reach=0.3)
    first, second = source
    pixels = np.random.default_rng(0).uniform(10, (190, 150), (500, 2))
    pins = source.pin(0, pixels)
    before, after = source.locate(0, pins), source.locate(1, pins)
    np.testing.assert_allclose(before.pixels, pixels, atol=0.01)

    off_mm = 1000 * (after.xyz[:, 2] - at(second.depth_m, after.pixels))
    assert np.percentile(np.abs(off_mm[after.visible]), 90) < 0.05
    assert (~after.visible & (off_mm > 2)).sum() > 20 > (after.visible & (off_mm > 2)).sum()

    motion = np.linalg.inv(second.pose) @ first.pose
    rigid = before.xyz @ motion[:3, :3].T + motion[:3, 3]
    moved_mm = 1000 * np.linalg.norm(after.xyz - rigid, axis=1)
    assert 2.5 < moved_mm.max() < 3.01 and moved_mm.min() < 1

    def hue(frame, points):
        red, green, _ = at(frame.image.astype(np.float32), points[before.visible & after.visible]).T
        return green / (red + 1)

    # The texture goes with the tissue, so it is not where the camera's motion alone would put it.
    then, unmoved = hue(first, pixels), rigid @ source.calibration.K[:2].T / rigid[:, 2:]
    assert np.abs(hue(second, after.pixels) - then).mean() < 0.8 * np.abs(hue(second, unmoved) - then).mean()


def test_the_scope_travels_over_60_mm():
    places = np.array([frame.pose[:3, 3] for frame in RenderedOperation(5, 16, 16, 16, stereo=False)])
    assert 0.06 < np.linalg.norm(np.diff(places, axis=0), axis=1).sum() < 0.1


@pytest.mark.parametrize("name", ["rendered:", "rendered:moving", "rendered:still:x"])
def test_an_unknown_scene_is_refused_with_the_known_ones(name):
    with pytest.raises(UserError, match="rendered:breathing, rendered:still"):
        open_source(name)
