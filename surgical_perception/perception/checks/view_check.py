"""The verdict on one image: whether it is a single view of a scene."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.packing import apparent_packing, explain_packing
from surgical_perception.perception.checks.verdict import Check

_CELLS = 32
_SAME_LEVEL = 1.2 / 255
MAX_FLAT_SHARE = 0.4  # Of 1,187 real stills, the flattest has 0.17.

_BLIND = "the image shows no scene, so there is no depth; the lens may be covered, or the signal lost"
_NO_SIGNAL = (
    "the image is a test pattern or a 'no signal' screen, so there is no depth; check the scope's cable, "
    "and the capture card's input and video format"
)


def view_shares(small: Tensor, field: Tensor) -> Tensor:
    """The share of the image that is in the field, and the share of that which has no shading at all."""
    cells = F.adaptive_avg_pool2d(small, _CELLS)
    inside = F.avg_pool2d(field, field.shape[2] // _CELLS) > 0.5
    down, across = (
        ((x[..., 2:] - x[..., :-2]).abs().amax(1, keepdim=True) < _SAME_LEVEL) & within[..., 1:-1]
        for x, within in ((cells.mT, inside.mT), (cells, inside))
    )
    count = inside.sum()
    return torch.stack([count / _CELLS**2, torch.maximum(down.sum(), across.sum()) / count.clamp(min=1)])


class ViewChecker:
    """Looking for two eyes takes milliseconds, so it grows rare while a stream shows a single view."""

    def __init__(self) -> None:
        self.looks_for_two_eyes = True
        self._shape: tuple[int, ...] = ()
        self._single_for, self._next_look = 0, 0  # in frames

    def __call__(self, image: np.ndarray, shares: np.ndarray) -> Check:
        in_field, flat = shares
        if not in_field or flat > MAX_FLAT_SHARE:
            self._shape = ()
            if in_field:
                return Check(cause="no_signal", warning=_NO_SIGNAL)
            return Check(cause="blind", warning=_BLIND)
        if image.shape != self._shape:
            self._shape, self._single_for, self._next_look = image.shape, 0, 0
        self._single_for += 1
        if not self.looks_for_two_eyes or self._single_for < self._next_look:
            return Check()
        packing = apparent_packing(image)
        if packing == "none":
            self._next_look = min(8 * self._single_for, self._single_for + 1000)
            return Check()
        if packing == "alternate_rows":  # It may as well be interlaced video, whose depth is sound.
            return Check(cause="packed", warning=explain_packing(packing))
        return Check(cause="packed", problem=explain_packing(packing))
