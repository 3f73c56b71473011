"""Grey image pairs with their true flow, made without labels: warped stills and rendered views."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.image import to_grey
from surgical_perception.networks.cmmcan.layers import cell_centres, look_up
from surgical_perception.sources.render.dice import Dice, dice_in_batches, rotation
from surgical_perception.sources.render.scenes import Scenes
from surgical_perception.training.samples import Samples

HEIGHT, WIDTH = 256, 320
_STILL_SIZE = (640, 384)


class Pairs(NamedTuple):
    a: Tensor  # (B, 1, H, W) in 0..1
    b: Tensor
    flow: Tensor  # (B, 2, H, W): where each pixel of a is in b, less where it is in a
    visible: Tensor  # (B, 1, H, W): 1 where b shows it
    rig: Tensor  # (B, 1, 1, 1): 1 for a nearly rectified stereo pair

    @classmethod
    def joined(cls, parts: Iterable["Pairs"]) -> "Pairs":
        return cls(*map(torch.cat, zip(*parts, strict=True)))


def bank_samples(stills: Iterable[np.ndarray]) -> Iterator[tuple[Tensor]]:
    """Each as uint8 (1, 1, 384, 640). Narrow stills are mirrored sideways rather than stretched."""
    for still in stills:
        grey = cv2.cvtColor(still, cv2.COLOR_RGB2GRAY)
        if grey.shape[1] < 1.3 * grey.shape[0]:
            grey = np.hstack([grey, grey[::-1, ::-1]])
        yield (torch.from_numpy(cv2.resize(grey, _STILL_SIZE, interpolation=cv2.INTER_CUBIC))[None, None],)


def pixels_of(device: torch.device) -> Tensor:
    return cell_centres(HEIGHT, WIDTH, 1, device)


def _middle(device: torch.device) -> Tensor:
    return pixels_of(device).mean((2, 3), keepdim=True)


def warped_pairs(dice: Dice, bank: Samples) -> Pairs:
    """A still seen twice, and in front of it a piece of another that moves on its own."""
    rig = dice.chance(0.2, 1, 1, 1)
    # A fifth move as little as most video does.
    size = torch.where(
        dice.chance(0.22, 1, 1, 1), dice.log_uniform(0.003, 0.1, 1, 1, 1), dice.uniform(0.1, 1.1, 1, 1, 1)
    )
    back = _random_flow(dice, size)
    front = back * dice.uniform(0, 1, 1, 1, 1) + _random_flow(dice, 0.6 * size + 0.02)
    misalignment = _random_flow(dice, dice.log_uniform(0.002, 0.04, 1, 1, 1))[:, 1:] + dice.normal(2, 1, 1, 1)
    back = torch.where(rig, torch.cat([0.8 * back[:, :1], misalignment], dim=1), back)
    nearer = back[:, :1] - dice.log_uniform(2, 50, 1, 1, 1) + 0.15 * front[:, :1]
    front = torch.where(rig, torch.cat([nearer, misalignment], dim=1), front)

    (back_a, back_b), (front_a, front_b) = _two_views(dice, bank, back), _two_views(dice, bank, front)
    cover_b = _random_cover(dice) * (dice.chance(0.45, 1, 1, 1) | rig)
    cover_a = look_up(cover_b, front)
    in_front = cover_a > 0.5
    flow = torch.where(in_front, front, back)
    visible = look_up(torch.ones_like(cover_b), flow) * torch.where(in_front, 1, 1 - look_up(cover_b, back))
    a, b = torch.lerp(back_a, front_a, cover_a), torch.lerp(back_b, front_b, cover_b)
    return Pairs(a, b, flow, (visible > 0.5).float(), rig.float())


def _random_flow(dice: Dice, size: Tensor) -> Tensor:
    """At size 1, about 25 px of shift and 13 degrees of roll, with zoom, perspective and deformation."""
    centred = (pixels_of(dice.device) - _middle(dice.device)) / 160
    x, y = centred.split(1, dim=1)
    roll, zoom = (size * dice.normal(sigma, 1, 1, 1) for sigma in (0.23, 0.13))
    shear, tilt = size * dice.normal(0.08, 4, 1, 1), size * dice.normal(0.09, 2, 1, 1).clamp(-0.2, 0.2)
    turned = torch.cat([x * roll.cos() - y * roll.sin(), x * roll.sin() + y * roll.cos()], dim=1) * zoom.exp()
    moved = turned + shear[:, :2] * x + shear[:, 2:] * y + size * dice.normal(0.15, 2, 1, 1)
    flow = (moved / (1 + (tilt * centred).sum(1, keepdim=True)) - centred) * 160
    waves = dice.clouds(2, 4, HEIGHT, WIDTH)
    waves = waves + dice.uniform(0, 0.35, 1, 1, 1) * dice.clouds(2, 10, HEIGHT, WIDTH)
    return flow + waves * size.sqrt() * dice.uniform(-3.5, 6, 1, 1, 1).clamp(min=0)


def _two_views(dice: Dice, bank: Samples, flow: Tensor) -> tuple[Tensor, Tensor]:
    still = bank.draw(dice)[0] / 255
    angle = dice.normal(0.2) + torch.pi / 2 * dice.index(4) * dice.chance(0.4)
    turn = torch.stack([angle.cos(), angle.sin(), -angle.sin(), angle.cos()], dim=1).view(-1, 1, 2, 2)
    step = dice.log_uniform(0.55, 1.5, 1, 1, 1) * dice.log_uniform(0.85, 1.25, 1, 1, 2)
    step = step * (1 - 2 * dice.chance(0.5, 1, 1, 2).float())
    centre = dice.uniform(-0.3, 0.3, 1, 1, 2)
    # Half the time a view runs off the still into black, as a warped photograph does.
    black_outside = dice.chance(0.5, 1, 1, 1)

    def view(pixels: Tensor) -> Tensor:
        source = ((pixels - _middle(dice.device)).permute(0, 2, 3, 1) * step) @ turn
        grid = torch.stack([source[..., i] * (2 / _STILL_SIZE[i]) for i in range(2)], dim=-1) + centre
        seen = F.grid_sample(still, grid, padding_mode="reflection", align_corners=False)
        return seen * ~(black_outside & (grid.abs().amax(-1)[:, None] > 1))

    return view(pixels_of(dice.device) + flow), view(pixels_of(dice.device))


def _random_cover(dice: Dice) -> Tensor:
    """Blobs like organs, or a bar like an instrument: 1 inside, (B, 1, H, W)."""
    blobs = (dice.clouds(1, 5, HEIGHT, WIDTH) - dice.uniform(0.5, 1.4, 1, 1, 1)) * 50
    x, y = (pixels_of(dice.device) - dice.uniform(50, 230, 2, 1, 1)).split(1, dim=1)
    angle = dice.uniform(0, 2 * torch.pi, 1, 1, 1)
    along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
    bar = dice.uniform(4, 32, 1, 1, 1) + 0.04 * along.clamp(min=0) - torch.hypot(across, along.clamp(max=0))
    return (torch.where(dice.chance(0.5, 1, 1, 1), blobs, bar) + 0.5).clamp(0, 1)


def rendered_pairs(tiles: Tensor, count: int, seed: int) -> Iterator[Pairs]:
    """Batches that add up to `count`, in float16: two thirds stereo, the rest a moving camera."""
    batch = 48 if tiles.is_cuda else 2
    for index, dice in enumerate(dice_in_batches(seed, count, batch, tiles.device)):
        scenes = Scenes(dice, tiles, dice.uniform(0.5, 0.8), lumen=index % 12 == 11, instrument_share=0.6)
        yield Pairs(*(x.half() for x in _render_pair(dice, scenes, stereo=index % 3 < 2)))


def _render_pair(dice: Dice, scenes: Scenes, stereo: bool) -> Pairs:
    # A window of a larger image, whose principal point lies anywhere.
    focal_px = dice.log_uniform(260, 620, 1, 1, 1)
    centre_a = _middle(dice.device) + dice.uniform(-0.4, 0.4, 2, 1, 1) * (focal_px - 260)
    pose = torch.eye(4, device=dice.device).repeat(dice.batch, 1, 1)
    if stereo:
        pose[:, 0, 3] = dice.log_uniform(0.025, 0.2)
        pose[:, :3, :3] = rotation(dice.normal(1, 3) * dice.log_uniform(0.0005, 0.012, 1))
        keep_in_view = pose[:, 0, 3].view(-1, 1, 1, 1) * focal_px * dice.uniform(0, 1.2, 1, 1, 1)
        centre_b = centre_a + F.pad(keep_in_view, (0, 0, 0, 0, 0, 1))
    else:
        size = dice.log_uniform(0.02, 1, 1)
        pose[:, :3, 3] = size * dice.normal(0.07, 3).clamp(-0.12, 0.12)
        pose[:, :3, :3] = rotation(size * torch.cat([dice.normal(0.04, 2), dice.normal(0.2, 1)], dim=1))
        centre_b = centre_a

    rays_a, rays_b = (
        ((pixels_of(dice.device) - c) / focal_px).permute(0, 2, 3, 1) for c in (centre_a, centre_b)
    )
    a = scenes.render(rays_a)
    b = scenes.render(rays_b, pose, torch.eye(4, device=dice.device).expand_as(pose) if stereo else None)
    points = F.pad(rays_a, (0, 1), value=1) * a.depth[:, 0, ..., None]
    in_b = ((points - pose[:, None, None, :3, 3]) @ pose[:, None, :3, :3]).permute(0, 3, 1, 2)
    flow = in_b[:, :2] / in_b[:, 2:].clamp(min=0.05) * focal_px + centre_b - pixels_of(dice.device)
    visible = look_up(b.depth, flow) > 0.97 * in_b[:, 2:]
    rig = torch.full_like(focal_px, float(stereo))
    return Pairs(to_grey(a.image), to_grey(b.image), flow.clamp(-300, 300), visible.float(), rig)
