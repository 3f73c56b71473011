"""A batch of random scenes, and the view of them from any pose through any lens."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.sources.render.anatomy import random_anatomy
from surgical_perception.sources.render.dice import Dice
from surgical_perception.sources.render.instruments import random_instruments
from surgical_perception.sources.render.shading import MATERIALS, Light, Materials
from surgical_perception.sources.render.textures import GAMMA
from surgical_perception.sources.render.tissue import march, surface_at


@dataclass(frozen=True)
class View:
    image: Tensor  # (B, 3, H, W) in 0..1
    depth: Tensor  # (B, 1, H, W), along z
    is_steel: Tensor  # (B, 1, H, W), bool


class Scenes:
    """Cavities or lumens that fill a view of `tan_half_fov` (B,) from near the origin."""

    def __init__(
        self,
        dice: Dice,
        tiles: Tensor,
        tan_half_fov: Tensor,
        *,
        lumen: bool = False,
        instrument_share: float = 0.5,
    ) -> None:
        self._tan_half_fov = tan_half_fov[:, None, None]
        self.anatomy = random_anatomy(dice, tan_half_fov, lumen)
        self.instruments = random_instruments(dice, self.anatomy, tan_half_fov, instrument_share)
        choice = dice.index(len(tiles), MATERIALS)
        # Where neighbours share one tissue, only shape and light tell them apart.
        shared = dice.uniform(0, 1, MATERIALS) < (0.85 if lumen else dice.uniform(0, 0.9, 1))
        self._materials = Materials(dice, tiles, torch.where(shared, choice[:, :1], choice), smooth=lumen)
        self._light = Light(dice)
        self._brightness = dice.uniform(0.42, 0.75, 1, 1) ** GAMMA
        self._gain: Tensor | None = None

    def render(self, rays: Tensor, pose: Tensor | None = None, lamp_pose: Tensor | None = None) -> View:
        """`rays` (B, H, W, 2) are x/z and y/z per pixel; poses (B, 4, 4) are camera to world.

        The lamp goes with the camera unless `lamp_pose` says otherwise, as for a rig's right eye.
        The first view sets the exposure of all later ones.
        """
        batch, height, width = rays.shape[:3]
        pose = torch.eye(4, device=rays.device).expand(batch, 4, 4) if pose is None else pose
        lamp_pose = pose if lamp_pose is None else lamp_pose
        pixel_angle = (rays[:, 0, -1] - rays[:, 0, 0]).norm(dim=-1).view(batch, 1, 1) / width
        rays = rays.flatten(1, 2)
        local = F.normalize(F.pad(rays, (0, 1), value=1), dim=-1)
        origins, directions = pose[:, None, :3, 3], local @ pose[:, :3, :3].mT

        to_tissue = march(self.anatomy, origins, directions)[..., None]
        to_steel, steel_normal, finish = self.instruments.intersect(origins, directions)
        is_steel = to_steel[..., None] < to_tissue
        distance = torch.where(is_steel, to_steel[..., None], to_tissue)
        points = origins + directions * distance

        surface = surface_at(self.anatomy, points)
        albedo, normal, gloss = self._materials.at(
            self.anatomy.at_rest(points), surface, pixel_angle * distance
        )
        metallic = finish[..., 3:]
        # Steel mirrors the tissue around it and carries its stains.
        stains = (albedo / albedo.mean(dim=1, keepdim=True).amax(-1, keepdim=True)) ** (0.08 + 0.3 * metallic)
        steel_gloss = torch.cat([0.1 + 1.6 * metallic, 25 + 50 * metallic], dim=-1)
        radiance = self._light.radiance(
            points - lamp_pose[:, None, :3, 3] - self._light.position @ lamp_pose[:, :3, :3].mT,
            rays / self._tan_half_fov,
            torch.where(
                is_steel, F.normalize(steel_normal + 0.3 * (normal - surface.normal), dim=-1), normal
            ),
            torch.where(is_steel, finish[..., :3] * (1 - 0.7 * metallic) * stains, albedo),
            torch.where(is_steel, steel_gloss, gloss),
            torch.where(is_steel, 1, surface.openness),
        )

        if self._gain is None:
            self._gain = self._brightness / radiance[..., :1].sqrt().mean(1, keepdim=True).square() * 1.6
        exposed = radiance * self._gain
        image = (1.03 * exposed / (1 + exposed**2.5) ** 0.4).clamp(0, 1) ** (1 / GAMMA)
        depth = distance * local[..., 2:]
        return View(*(x.mT.reshape(batch, -1, height, width) for x in (image, depth, is_steel)))
