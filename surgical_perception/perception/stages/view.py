"""One eye of a frame. It is rectified once, and each size of it is made once, when a stage first asks."""

from functools import cached_property

from torch import Tensor

from surgical_perception.camera.field import FIELD_PX, field_mask
from surgical_perception.camera.image import as_planes, grey_pixels, shrink_pixels
from surgical_perception.camera.rectify import rectify, rectify_mask
from surgical_perception.perception.stages.sizes import Size


class View:
    def __init__(self, raw: Tensor, rectification: Tensor | None, in_colour: bool = True) -> None:
        """Rectifying in grey takes a third of the time, and is all that a right eye needs."""
        self._raw, self._rectification = raw if in_colour else grey_pixels(raw), rectification
        self.shape: Size = (raw.shape[0], raw.shape[1])
        self._pixels: dict[Size, Tensor] = {}
        self._greys: dict[Size, Tensor] = {}

    @cached_property
    def image(self) -> Tensor:
        """Rectified, as uint8 (H, W, 3 or 1)."""
        return self._raw if self._rectification is None else rectify(self._raw, self._rectification)

    def colour(self, size: Size) -> Tensor:
        """(1, 3, h, w) in 0..1."""
        return as_planes(self._shrunk(size))

    def grey(self, size: Size) -> Tensor:
        """(1, 1, h, w) in 0..1."""
        if size not in self._greys:
            self._greys[size] = as_planes(grey_pixels(self._shrunk(size)))
        return self._greys[size]

    def field(self, speckle_counts: bool) -> Tensor:
        """(1, 1, 128, 128). It is found in the raw image, where the border has one colour."""
        coarse = as_planes(shrink_pixels(self._raw, (FIELD_PX, FIELD_PX))).expand(-1, 3, -1, -1)
        return self.rectified_mask(field_mask(coarse, speckle_counts))

    def raw_grey(self, size: Size) -> Tensor:
        if self._rectification is None:
            return self.grey(size)
        return as_planes(shrink_pixels(grey_pixels(self._raw), size))

    def rectified_mask(self, mask: Tensor) -> Tensor:
        """From one over the raw image (1, 1, h, w). It is 0 where that has nothing."""
        return mask if self._rectification is None else rectify_mask(mask, self._rectification)

    def _shrunk(self, size: Size) -> Tensor:
        if size not in self._pixels:
            larger = [other for other in self._pixels if other[0] >= 2 * size[0] and other[1] >= 2 * size[1]]
            self._pixels[size] = shrink_pixels(self._pixels[min(larger)] if larger else self.image, size)
        return self._pixels[size]
