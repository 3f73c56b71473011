import cv2
import numpy as np
import pytest
import torch

from surgical_perception.sources.render.anatomy import random_anatomy
from surgical_perception.sources.render.dice import Dice, pixel_grid
from surgical_perception.sources.render.instruments import Instruments
from surgical_perception.sources.render.textures import synthetic_tiles, tiles_from_stills
from surgical_perception.sources.render.tissue import march
from surgical_perception.sources.rendered import BASELINE_M, RenderedSource


@pytest.mark.parametrize("lumen", [False, True])
def test_rays_end_on_the_surface_and_pass_through_nothing(lumen):
    anatomy = random_anatomy(Dice(1, 3), torch.full((3,), 0.6), lumen)
    rays = torch.nn.functional.pad(pixel_grid(32, 32).view(1, -1, 2) * 0.6, (0, 1), value=1).expand(3, -1, 3)
    rays = rays / rays.norm(dim=-1, keepdim=True)
    hits = (rays * march(anatomy, torch.zeros(3, 1, 3), rays)[..., None]).view(-1, 3)
    scene = torch.arange(3).repeat_interleave(32 * 32)
    assert anatomy.distances(hits, scene).amin(0).abs().quantile(0.99) < 5e-4
    for share in torch.linspace(0.1, 0.98, 20):
        assert (anatomy.distances(hits * share, scene).amin(0) > 0).float().mean() > 0.999


def test_a_capsule_is_hit_on_its_side_and_its_cap():
    start, end = torch.tensor([[[0.0, 0, 2]]]), torch.tensor([[[5.0, 0, 2]]])
    capsule = Instruments(start, end, torch.full((1, 1, 1), 0.5), torch.ones(1, 1, 4))
    forward = torch.tensor([[[0.0, 0, 1]]])
    for origin, expected in (((1, 0.3, 0), 1.6), ((-0.4, 0, 0), 1.7), ((-0.6, 0, 0), np.inf)):
        assert capsule.intersect(torch.tensor([[origin]]), forward)[0].item() == pytest.approx(expected)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_depth_and_poses_carry_one_view_onto_another(seed):
    source = RenderedSource(seed, 320, 256, frame_count=2, stereo=True)
    first, second = source
    K = source.calibration.K
    y, x = np.mgrid[:256, :320].astype(np.float32)

    from_right = cv2.remap(
        first.right, x - np.float32(K[0, 0] * BASELINE_M) / first.depth_m, y, cv2.INTER_LINEAR
    )
    assert np.median(np.abs(from_right.astype(int) - first.image)) <= 1

    points = np.dstack([x, y, np.ones_like(x)]) @ np.linalg.inv(K).T * first.depth_m[..., None]
    motion = np.linalg.inv(second.pose) @ first.pose
    moved = (points @ motion[:3, :3].T + motion[:3, 3]) @ K.T
    seen = cv2.remap(
        second.depth_m, (moved[..., :2] / moved[..., 2:]).astype(np.float32), None, cv2.INTER_LINEAR
    )
    assert np.median(np.abs(seen / moved[..., 2] - 1)[seen > 0]) < 3e-4


def test_a_seed_gives_one_scene():
    a, b, c = (next(iter(RenderedSource(seed, 64, 48))).image for seed in (5, 5, 6))
    np.testing.assert_array_equal(a, b)
    assert np.abs(a.astype(int) - c).mean() > 5


def test_tiles_come_from_tissue_with_its_light_divided_out():
    tissue = synthetic_tiles(0, 1)[0].permute(1, 2, 0).numpy() ** (1 / 2.2)
    lit = (tissue * np.linspace(0.4, 1, 256)[:, None] * 230).clip(0, 255).astype(np.uint8)
    tiles = tiles_from_stills([lit, np.full((256, 256, 3), 128, np.uint8)], seed=0)
    assert len(tiles) == 2
    assert (tiles[..., :64].mean() / tiles[..., -64:].mean()).item() == pytest.approx(1, abs=0.08)
