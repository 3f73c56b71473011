"""One raw image, made ready for a network on the device."""

from typing import NamedTuple

from torch import Tensor

from surgical_perception.camera.field import FIELD_PX, field_mask
from surgical_perception.camera.image import shrink
from surgical_perception.camera.rectify import rectify, rectify_mask


class Eye(NamedTuple):
    image: Tensor  # uint8 (H, W, 3), rectified
    small: Tensor  # RGB in 0..1 (1, 3, h, w)
    field: Tensor  # (1, 1, 128, 128)


def prepare_eye(
    raw: Tensor, rectification: Tensor | None, height: int, width: int, speckle_counts: bool = False
) -> Eye:
    if rectification is None:
        small = shrink(raw, height, width)
        return Eye(raw, small, field_mask(small, speckle_counts))
    # The field is found in the raw image, where the border has one colour.
    field = rectify_mask(field_mask(shrink(raw, 2 * FIELD_PX, 2 * FIELD_PX), speckle_counts), rectification)
    image = rectify(raw, rectification)
    return Eye(image, shrink(image, height, width), field)
