"""Raw images, made ready for a network on the device."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.field import FIELD_PX, field_mask
from surgical_perception.camera.image import shrink
from surgical_perception.camera.rectify import rectify, rectify_mask


class Eyes(NamedTuple):
    image: Tensor  # the first one's: uint8 (H, W, 3), rectified
    small: Tensor  # RGB in 0..1 (B, 3, h, w)
    field: Tensor  # (B, 1, 128, 128)


def prepare_eyes(
    raws: Sequence[Tensor], maps: Sequence[Tensor | None], size: tuple[int, int], speckle_counts: bool = False
) -> Eyes:
    """As one batch, because a GPU's time goes by the number of small steps, not by their size."""
    images, smalls, coarse = [], [], []
    for raw, pixels in zip(raws, maps, strict=True):
        images.append(raw if pixels is None else rectify(raw, pixels))
        smalls.append(shrink(images[-1], *size))
        # The field is found in the raw image, where the border has one colour.
        unrectified = smalls[-1] if pixels is None else shrink(raw, 2 * FIELD_PX, 2 * FIELD_PX)
        coarse.append(F.adaptive_avg_pool2d(unrectified, FIELD_PX))
    fields = field_mask(torch.cat(coarse), speckle_counts).split(1)
    turned = [
        x if pixels is None else rectify_mask(x, pixels) for x, pixels in zip(fields, maps, strict=True)
    ]
    return Eyes(images[0], torch.cat(smalls), torch.cat(turned))
