"""What each part of an image is, and so which of it is usable tissue."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.field import dilate, erode, field_to_the_edge
from surgical_perception.camera.resample import enlarge, enlarge_nearest, halve
from surgical_perception.perception.stages.overlay import on_the_screen, panels
from surgical_perception.perception.stages.sizes import Size
from surgical_perception.perception.stages.view import View

MASK_PX = 384  # The working size of a pipeline's masks.


class Masks:
    """Each is 1 or 0, and is made when a stage first asks. But for `field`, they are (1, 1, h/2, w/2)."""

    def __init__(self, view: View, size: Size, is_matched: bool, ignored: Tensor | None = None) -> None:
        """Where the view `is_matched` with another, that tells a fine speckle from a covered lens's noise.

        `ignored` is the user's own mask, over the raw image.
        """
        self._view, self._size, self._is_matched, self._ignored = view, size, is_matched, ignored

    @cached_property
    def field(self) -> Tensor:
        """(1, 1, 128, 128): the scene, with a margin to the border and to a blinded part."""
        return self._without_ignored(self._view.field(self._is_matched))

    def in_the_field(self, logits: Tensor) -> Tensor:
        """Logits of any size, made negative on the border and for a blind lens."""
        return torch.where(enlarge_nearest(dilate(self.field, 7), logits.shape[2:]) > 0, logits, -10)

    def measurable(self, right: View) -> Tensor:
        """Where stereo may give depth: the field to its edge, less what is drawn on the screen."""
        menus = on_the_screen(self._view.raw_grey(self._size), right.raw_grey(self._size))
        clear = self._view.rectified_mask(1 - menus)
        return self._without_ignored(field_to_the_edge(self.field, self._grey) * clear)

    @property
    def burnt_out(self) -> Tensor:
        """Patches that are larger than a glint."""
        return dilate(erode((self._grey > 0.97).float(), 3), 3)

    def uncovered(self, instruments: Tensor | None) -> Tensor:
        """1 in the field, -1 where the instruments' logits cover it, and 0 outside it."""
        # With the field's margin, since its rim stands still and would be matched.
        field = enlarge_nearest(self.field, self._grey.shape[2:])
        return field if instruments is None else -field * enlarge(instruments, field.shape[2:]).sign()

    def tissue(self, instruments: Tensor | None = None) -> Tensor:
        """Where a feature may lie: not on the border, a highlight, graphics or the instruments' logits."""
        grey, colour = self._grey, halve(halve(self._view.colour(self._size)))
        around = enlarge(F.avg_pool2d(grey, 8), grey.shape[2:])
        highlight = (grey > 0.94) | ((grey > 0.55) & (grey - around > 0.27))
        # No tissue is this green or blue.
        painted = (colour[:, 1:].amax(1, keepdim=True) - colour[:, :1] > 0.28).float()
        graphics = F.interpolate(torch.maximum(painted, panels(colour)), grey.shape[2:])
        barred = dilate(torch.maximum(highlight.float(), graphics), 3)
        if instruments is not None:  # A patch must not reach onto one.
            barred = torch.maximum(barred, dilate((enlarge(instruments, grey.shape[2:]) > 0).float(), 7))
        clear = enlarge_nearest(self.field, grey.shape[2:]) * (1 - barred)
        return F.pad(clear[..., 1:-1, 1:-1], (1, 1, 1, 1))

    @cached_property
    def _grey(self) -> Tensor:
        return halve(self._view.grey(self._size))

    def _without_ignored(self, mask: Tensor) -> Tensor:
        if self._ignored is None:
            return mask
        return mask * self._view.rectified_mask(1 - F.adaptive_max_pool2d(self._ignored, mask.shape[2:]))
