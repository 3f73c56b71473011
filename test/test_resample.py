import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from surgical_perception.camera.resample import enlarge, halve, sample_at
from surgical_perception.networks.cmmcan.layers import window_offsets
from surgical_perception.perception.stages import patches

seeds, sides = st.integers(0, 999), st.integers(1, 40)


def noise(seed, *shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


@given(seeds, sides, sides, sides, sides)
def test_the_quick_resizes_equal_torchs(seed, rows, columns, more_rows, more_columns):
    planes, size = (
        noise(seed, 2, 3, 2 * rows, 2 * columns),
        (2 * rows + more_rows, 2 * columns + more_columns),
    )
    torch.testing.assert_close(halve(planes), F.avg_pool2d(planes, 2))
    torch.testing.assert_close(
        enlarge(planes, size), F.interpolate(planes, size, mode="bilinear"), rtol=0, atol=1e-4
    )


@given(seeds)
def test_a_patch_is_the_bilinear_samples_around_its_point(seed):
    grey, points = noise(seed, 1, 1, 32, 64), 7 + 17 * noise(seed, 50, 2)
    samples = sample_at(grey, (points[:, None] + 1.3 * window_offsets(5, "cpu").T)[None])[0, 0]
    expected = F.normalize(samples - samples.mean(1, keepdim=True), dim=1, eps=1e-3)
    torch.testing.assert_close(
        patches.sample_patches(grey, points, torch.eye(2).expand(50, 2, 2)), expected, rtol=0, atol=5e-3
    )
