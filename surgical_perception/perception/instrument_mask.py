"""The instrument head's logits, as a mask at the image's size."""

from torch import Tensor

from surgical_perception.camera.resample import enlarge


def full_size_mask(logits: Tensor, size: tuple[int, ...]) -> Tensor:
    """Logits (1, 1, S, S) to bool (H, W)."""
    return enlarge(logits, size)[0, 0] > 0
