"""Lines of made-up words, for the print on shafts and for burnt-in menus."""

from functools import cache
from string import ascii_lowercase, ascii_uppercase, digits

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.sources.render.dice import Dice

_LINES, _LINE_PX, _LINE_LENGTH = 32, 32, 24  # The length is in heights of a line.


def lettering(dice: Dice, along: Tensor, down: Tensor) -> Tensor:
    """Ink in 0..1 at places (B, 1, H, W) in heights of a line. The line is where `down` is 0 to 1."""
    x = (along / _LINE_LENGTH + dice.uniform(0, 1, 1, 1, 1)) % 1
    y = (down + dice.index(_LINES, 1, 1, 1)) / _LINES
    grid = torch.stack([x[:, 0], y[:, 0]], dim=-1) * 2 - 1
    ink = F.grid_sample(_page(dice.device).expand(dice.batch, -1, -1, -1), grid, align_corners=False)
    return ink * (down > 0) * (down < 1)


@cache
def _page(device: torch.device) -> Tensor:
    random = np.random.default_rng(0)
    page = np.zeros((_LINES * _LINE_PX, _LINE_LENGTH * _LINE_PX), np.uint8)
    for line in range(_LINES):
        letters = ascii_uppercase + (ascii_lowercase + digits if line % 3 == 0 else "")
        words = ("".join(random.choice(list(letters), random.integers(2, 10))) for _ in range(12))
        origin = (0, (line + 1) * _LINE_PX - 6)
        cv2.putText(page, "  ".join(words), origin, cv2.FONT_HERSHEY_SIMPLEX, 1, (255,), 2 + line % 2)
    return torch.from_numpy(cv2.GaussianBlur(page, (0, 0), 1)).to(device)[None, None] / 255
