"""How the surfaces look: albedo fixed to the tissue, a light at the lens, and wet highlights."""

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.sources.render.anatomy import LAYERS
from surgical_perception.sources.render.dice import Dice, rotation, sample_noise
from surgical_perception.sources.render.textures import TILE_PX
from surgical_perception.sources.render.tissue import Surface

MATERIALS = LAYERS + 1  # The last lies in patches on any layer, like fat: colour without shape.


class Materials:
    def __init__(self, dice: Dice, tiles: Tensor, choice: Tensor, smooth: bool) -> None:
        chosen = tiles[choice].float()  # (B, MATERIALS, 3, TILE_PX, TILE_PX)
        mean = chosen.mean(dim=(3, 4), keepdim=True)
        contrast = dice.log_uniform(0.1 if smooth else 0.4, 0.7 if smooth else 1.2, 1, 1, 1, 1)
        chosen = (
            mean
            * (chosen.clamp(min=1e-3) / mean) ** contrast
            * dice.log_uniform(0.7, 1.3, MATERIALS, 1, 1, 1)
        )
        self._atlas = chosen.transpose(1, 2).flatten(2, 3)
        self._turn = rotation(dice.normal(0.3, 3))
        self._fibres = rotation(dice.normal(1, 3)) * F.pad(dice.log_uniform(0.2, 1, 1, 1), (0, 2), value=1)
        self._noise = dice.noise_volume(4)
        self._patch_level = dice.uniform(0.5, 4, 1)
        # Per material: tiles per unit, an offset, the bumps' frequency and height, gloss and its sharpness.
        self._traits = torch.stack(
            [
                dice.log_uniform(0.8, 1.6, 1) * dice.log_uniform(0.8, 1.3, MATERIALS),
                dice.uniform(0, 9, MATERIALS),
                dice.log_uniform(9, 45, MATERIALS),
                dice.log_uniform(0.03, 0.2, MATERIALS) * (0.35 if smooth else 1),
                dice.log_uniform(0.25, 4, 1) * dice.log_uniform(0.5, 1.5, MATERIALS),
                dice.log_uniform(150, 2500, MATERIALS),
            ],
            dim=-1,
        )

    def at(self, points: Tensor, surface: Surface, pixel_size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Albedo (B, N, 3), the bumped normal (B, N, 3), and gloss with its sharpness (B, N, 2)."""
        swirl = sample_noise(self._noise, points * 3.1)
        patchy = (
            swirl[..., 3] + 0.3 * sample_noise(self._noise[:, :1], points * 13)[..., 0] > self._patch_level
        )
        material = torch.where(patchy, LAYERS, surface.layer)[..., None]
        traits = self._traits.gather(1, material.expand(-1, -1, 6))
        frequency, offset, bump_frequency, bump_height = traits[..., :4].split(1, dim=-1)

        # The swirl hides that tiles repeat by mirroring.
        position = (points @ self._turn + 0.035 * swirl[..., :3]) * frequency + offset
        facing = F.normalize((surface.normal @ self._turn).square().square().square(), p=1, dim=-1)
        albedo = _project(self._atlas, position, facing, material)
        # A finer copy of the texture serves close-ups; it fades out before it would alias.
        grain = _project(self._atlas[:, 1:2], position * 3.7, facing, material)
        typical = self._atlas[:, 1].unflatten(1, (MATERIALS, -1)).mean(dim=(2, 3)).gather(1, material[..., 0])
        resolved = (1.2 - pixel_size * frequency * 3.7 * TILE_PX / 2.5).clamp(0, 0.6)
        albedo = albedo * (1 + resolved * (grain / typical[..., None] - 1))

        fibres = points @ self._fibres * bump_frequency
        bumps = sample_noise(self._noise[:, :3], fibres + 0.9 * swirl[..., :3])
        bumps = bumps + 0.5 * sample_noise(self._noise[:, 1:], points * bump_frequency * 2.9)
        return albedo, F.normalize(surface.normal + bump_height * bumps, dim=-1), traits[..., 4:]


def _project(atlas: Tensor, position: Tensor, facing: Tensor, material: Tensor) -> Tensor:
    """The tile laid along each axis, blended by which way the surface faces."""
    mirrored = ((position % 2) - 1).abs() * (1 - 2 / TILE_PX) + 1 / TILE_PX
    u = mirrored[..., [1, 2, 0]] * 2 - 1
    v = (mirrored[..., [2, 0, 1]] + material) * (2 / MATERIALS) - 1
    colours = F.grid_sample(atlas, torch.stack([u, v], dim=-1), align_corners=False)
    return (colours * facing[:, None]).sum(-1).mT


class Light:
    """Scopes and their tone mapping differ widely, so brightness is a loose cue to distance."""

    def __init__(self, dice: Dice) -> None:
        self.position = F.pad(dice.normal(0.035, 1, 2), (0, 1))  # In the camera's frame.
        self._falloff = dice.uniform(1.0, 2.6, 1, 1)
        self._spot = dice.uniform(0, 1, 1, 1) ** 2 * 2.2
        self._spot_centre = dice.normal(0.2, 1, 2)
        self._lambert = dice.uniform(0.6, 1.4, 1, 1)
        self._bounce = dice.log_uniform(0.05, 0.45, 1, 1)
        self._creases = dice.uniform(0.4, 1.8, 1, 1)

    def radiance(
        self, offset: Tensor, rays: Tensor, normal: Tensor, albedo: Tensor, gloss: Tensor, openness: Tensor
    ) -> Tensor:
        """Light (B, N, 3) from points at `offset` from the lamp; `rays` are ±1 at the view's edges."""
        distance = offset.norm(dim=-1, keepdim=True)
        # The lamp is beside the lens, so the half-way vector is the way to the lamp.
        facing = (-(normal * offset).sum(-1, keepdim=True) / distance).clamp(1e-3, 1)
        beam = (1 + 0.6 * (rays - self._spot_centre).square().sum(-1, keepdim=True)) ** -self._spot
        shelter = (0.12 + 0.88 * openness) ** self._creases
        bounced = self._bounce * (albedo / albedo.amax(-1, keepdim=True).clamp(min=1e-4)).sqrt()
        diffuse = albedo * (facing**self._lambert + bounced) * shelter
        strength, sharpness = gloss.split(1, dim=-1)
        specular = strength * (facing**sharpness + 0.012 * facing ** (sharpness / 25))
        return (diffuse + specular) * beam * distance**-self._falloff
