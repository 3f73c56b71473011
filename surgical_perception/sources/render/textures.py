"""Tissue albedo as tiles (N, 3, 256, 256) of linear RGB: made up, or cut from real stills."""

from collections.abc import Iterable

import cv2
import numpy as np
import torch
from torch import Tensor

from surgical_perception.sources.render.dice import Dice

TILE_PX = 256
GAMMA = 2.2
# Serosa, bowel, liver, fat, muscle, fascia and mucosa, as a screen shows them.
_PALETTE = (
    (0.86, 0.56, 0.52),
    (0.88, 0.62, 0.56),
    (0.52, 0.23, 0.22),
    (0.90, 0.68, 0.38),
    (0.72, 0.32, 0.31),
    (0.86, 0.72, 0.70),
    (0.90, 0.60, 0.48),
)


def synthetic_tiles(seed: int, count: int, device: torch.device | str = "cpu") -> Tensor:
    """Mottled tissue with vessels of three calibres. Tile i has the palette's colour i, cyclically."""
    dice = Dice(seed, count, device)

    def clouds(cells: int) -> Tensor:
        return dice.clouds(1, cells, TILE_PX, TILE_PX)

    palette = torch.tensor(_PALETTE, device=device)
    colour = palette[torch.arange(count, device=device) % len(palette), :, None, None] ** GAMMA
    mottle = sum(
        clouds(cells) * dice.uniform(0.2, 1, 1, 1, 1) * cells**-0.2 for cells in (5, 12, 28, 64, 128)
    )
    blood = mottle * dice.uniform(0.05, 0.22, 1, 1, 1)
    vascular = dice.uniform(0, 1.2, 1, 1, 1)
    for cells, calibre_px, strength in ((4, 2.2, 1.0), (8, 1.2, 0.8), (16, 0.8, 0.55)):
        course = clouds(cells) + 0.22 * clouds(3 * cells) + 0.05 * clouds(8 * cells)
        slope = torch.hypot(*torch.gradient(course, dim=(2, 3))) + 0.004
        # Vessels taper and dive out of sight, or they would all be closed loops.
        showing = (0.45 + 0.6 * clouds(cells + 2)).clamp(0, 1)
        vessel = torch.exp(-(course / (slope * calibre_px * (0.4 + showing))).square())
        blood = blood + vascular * strength * showing * vessel
    absorption = torch.tensor([0.45, 1.5, 1.3], device=device).view(3, 1, 1)
    return colour * torch.exp(dice.normal(0.07, 3, 1, 1) - blood * absorption + 0.035 * clouds(90))


def tiles_from_stills(stills: Iterable[np.ndarray], seed: int, per_still: int = 2) -> Tensor:
    """Patches of plain tissue, with their light divided out: painted-on shading would teach wrong shapes."""
    random = np.random.default_rng(seed)
    tiles = []
    for still in stills:
        height, width = still.shape[:2]
        red, green, _ = still.astype(np.float32).transpose(2, 0, 1)
        tissue = (red > 35) & (red > 1.15 * green) & (green < 235)  # Not border, steel or glare.
        bright = np.percentile(red, 90) + 1
        patches: list[np.ndarray] = []
        for _ in range(30):
            side = int(min(height, width) * random.uniform(0.3, 0.6))
            top, left = random.integers(height - side), random.integers(width - side)
            window = np.s_[top : top + side, left : left + side]
            if tissue[window].mean() > 0.985 and len(patches) < per_still:
                # A liver stays darker than the fat beside it, so that dark does not mean far.
                darkness = np.clip(red[window].mean() / bright, 0.4, 1) ** 1.6
                patches.append(_albedo(still[window], random.uniform(4, 14)) * darkness)
        tiles += patches
    return torch.from_numpy(np.array(tiles, np.float32).reshape(-1, TILE_PX, TILE_PX, 3)).permute(0, 3, 1, 2)


def training_tiles(stills: Iterable[np.ndarray], seed: int, device: torch.device) -> Tensor:
    real = tiles_from_stills(stills, seed).to(device)
    return torch.cat([real, synthetic_tiles(seed, max(70, len(real) // 3), device)])


def _albedo(patch: np.ndarray, shading_sigma_px: float) -> np.ndarray:
    patch = cv2.resize(patch, (TILE_PX, TILE_PX), interpolation=cv2.INTER_CUBIC)
    without_glints = np.minimum(patch.astype(np.float32), cv2.medianBlur(patch, 13) + np.float32(14))
    linear = (without_glints / 255) ** GAMMA
    light = cv2.GaussianBlur(linear[..., 0], (0, 0), shading_sigma_px)[..., None] + 1e-3
    saturation = 1 - linear[..., 1].mean() / linear[..., 0].mean()
    return linear / light * (0.8 - 0.5 * saturation**2)  # Redder tissue is darker.
