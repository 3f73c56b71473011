"""What each part of an image is, and so which of it is usable tissue."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.field import dilate, erode, field_to_the_edge
from surgical_perception.camera.resample import enlarge, halve
from surgical_perception.perception.stages.overlay import panels
from surgical_perception.perception.stages.sizes import Size
from surgical_perception.perception.stages.view import View

MASK_PX = 384  # The working size of a pipeline's masks.


class Masks:
    """Each is 1 or 0, and is made when a stage first asks. But for `field`, they are (1, 1, h/2, w/2)."""

    def __init__(self, view: View, size: Size, is_matched: bool) -> None:
        """Where the view `is_matched` with another, that tells a fine speckle from a covered lens's noise."""
        self._view, self._size, self._is_matched = view, size, is_matched

    @cached_property
    def field(self) -> Tensor:
        """(1, 1, 128, 128): the scene, with a margin to the border and to a blinded part."""
        return self._view.field(self._is_matched)

    @cached_property
    def measurable(self) -> Tensor:
        """Where stereo may give depth. Its surroundings tell a glint's, but not a burnt-out patch's."""
        burnt_out = dilate(erode((self._grey > 0.97).float(), 3), 3)
        return field_to_the_edge(self.field, self._grey) * (1 - burnt_out)

    @cached_property
    def tissue(self) -> Tensor:
        """Where a feature may lie: not on the border, a highlight or graphics."""
        grey, colour = self._grey, halve(halve(self._view.colour(self._size)))
        around = enlarge(F.avg_pool2d(grey, 8), grey.shape[2:])
        highlight = (grey > 0.94) | ((grey > 0.55) & (grey - around > 0.27))
        # No tissue is this green or blue.
        painted = (colour[:, 1:].amax(1, keepdim=True) - colour[:, :1] > 0.28).float()
        graphics = F.interpolate(torch.maximum(painted, panels(colour)), grey.shape[2:])
        barred = dilate(torch.maximum(highlight.float(), graphics), 3)
        clear = F.interpolate(self.field, grey.shape[2:], mode="nearest-exact") * (1 - barred)
        return F.pad(clear[..., 1:-1, 1:-1], (1, 1, 1, 1))

    @cached_property
    def _grey(self) -> Tensor:
        return halve(self._view.grey(self._size))
