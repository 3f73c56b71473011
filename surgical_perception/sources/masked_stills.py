"""A folder of stills, and a folder of their masks under the same paths."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surgical_perception.errors import UserError
from surgical_perception.sources.images import find_images, read_image, read_mask


@dataclass(frozen=True)
class MaskedStill:
    path: Path
    mask_path: Path

    @property
    def operation(self) -> str:
        return self.path.absolute().parent.name

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The RGB image, and the mask's levels (H, W)."""
        image, mask = read_image(self.path), read_mask(self.mask_path)
        if mask.shape != image.shape[:2]:
            raise UserError(
                f"the mask {self.mask_path} is {mask.shape[1]}x{mask.shape[0]} but its still is "
                f"{image.shape[1]}x{image.shape[0]}; save it at the still's size"
            )
        return image, mask


def pair_with_masks(stills: Path, masks: Path) -> list[MaskedStill]:
    """Every image under `stills`, with the path that its mask has or would have."""
    return [
        MaskedStill(path, masks / path.relative_to(stills).with_suffix(".png"))
        for path in _images_under(stills)
    ]


def find_masked_stills(stills: Path, masks: Path) -> list[MaskedStill]:
    """Stills that have no mask are left out."""
    found = [still for still in pair_with_masks(stills, masks) if still.mask_path.is_file()]
    if not found:
        raise UserError(f"{masks} has no mask for any image in {stills}; name that of A/B.jpg A/B.png")
    return found


def of_operations(stills: list[MaskedStill], operations: tuple[str, ...]) -> list[MaskedStill]:
    """Refuses a name that no still has, which would otherwise be trained on unnoticed."""
    if unknown := set(operations) - {still.operation for still in stills}:
        raise UserError(f"no still with a mask is of the operation {min(unknown)}; give its folder's name")
    return [still for still in stills if still.operation in operations]


def _images_under(folder: Path) -> Iterator[Path]:
    yield from find_images(folder)
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.name.startswith("."):
            yield from _images_under(path)
