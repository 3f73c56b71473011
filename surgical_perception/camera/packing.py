"""Two eyes in one image: taking them apart, and noticing them."""

import cv2
import numpy as np

from surgical_perception.camera.options import Packing, setting

_THUMBNAIL = (96, 64)
_ALIKE = 0.45  # The halves of 1,187 real single views reach 0.33, and 77 real pairs have 0.55 or more.
_BORDER_LEVEL = 20
_SAMPLED_ROWS = 48
_PARTS = 4  # each way


def eye_size(packing: Packing, width: int, height: int) -> tuple[int, int]:
    return (width // 2, height) if packing == "side_by_side" else (width, height // 2)


def unpack(image: np.ndarray, packing: Packing, stretch: bool = False) -> list[np.ndarray]:
    """The left eye and the right. With `stretch`, eyes that were squeezed get the whole image's size."""
    size = image.shape[1::-1]
    width, height = eye_size(packing, *size)
    if packing == "side_by_side":
        eyes = [image[:, :width], image[:, -width:]]
    elif packing == "stacked":
        eyes = [image[:height], image[-height:]]
    else:
        eyes = [image[first : 2 * height : 2] for first in (0, 1)]
    if not stretch:
        return eyes
    if packing != "alternate_rows":
        return [cv2.resize(eye, size) for eye in eyes]
    # Each eye's rows go back to where they were, or the eyes would lie a row apart.
    return [
        cv2.warpAffine(eye, np.array([[1.0, 0, 0], [0, 2, first]]), size, borderMode=cv2.BORDER_REPLICATE)
        for first, eye in enumerate(eyes)
    ]


def apparent_packing(image: np.ndarray) -> Packing:
    """What the picture looks like. Interlaced video in motion looks like alternate rows too."""
    step = 1 + min(image.shape[:2]) // 400
    sparse = np.ascontiguousarray(image[:: 2 * step, ::step])  # Of alternate rows, one eye's.
    grey = cv2.cvtColor(sparse, cv2.COLOR_RGB2GRAY)
    halves: tuple[Packing, ...] = ("side_by_side", "stacked")
    for packing in halves:
        if _likeness(*unpack(grey, packing)) > _ALIKE:
            return packing
    return "alternate_rows" if _rows_alternate(image) else "none"


def explain_packing(packing: Packing) -> str:
    return (
        f"the image seems to hold two eyes; give their stereo calibration, or {setting('packing', packing)}; "
        "if it is one view, set packing to none"
    )


def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    """The correlation of the detail inside the border, if each part may shift sideways by its own depth."""
    (ours, our_mask), (theirs, their_mask) = _detail(a), _detail(b)
    (width, height), reach_x, reach_y = _THUMBNAIL, _THUMBNAIL[0] // 5, 2

    def over_shifts(still: np.ndarray, shifted: np.ndarray) -> np.ndarray:
        """(shift in y, shift in x, part)"""
        padded = np.pad(shifted, ((reach_y, reach_y), (reach_x, reach_x)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, (height, width))
        parts = (_PARTS, height // _PARTS, _PARTS, width // _PARTS)
        sums = np.einsum(
            "yxrics,rics->yxrc", windows.reshape(*windows.shape[:2], *parts), still.reshape(parts)
        )
        return sums.reshape(*sums.shape[:2], -1)

    # The constant keeps a small or bare overlap from correlating by chance.
    energies = np.sqrt(over_shifts(ours**2, their_mask) * over_shifts(our_mask, theirs**2))
    correlations = (over_shifts(ours, theirs) / (energies + 15)).max(axis=1)
    weights = energies.max(axis=(0, 1))
    return float((correlations @ weights).max() / (weights.sum() + 1))


def _detail(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    small = cv2.resize(grey, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)
    inside = cv2.erode((small > _BORDER_LEVEL).astype(np.float32), np.ones((7, 7), np.uint8))
    # Without what is constant along a row or a column, so that bars and stripes are not alike.
    detail = cv2.GaussianBlur(small, (0, 0), 0.8) - cv2.GaussianBlur(small, (0, 0), 2.5)
    return np.tanh(cv2.Sobel(detail, -1, 1, 1, ksize=3) / 4) * inside, inside


def _rows_alternate(image: np.ndarray) -> bool:
    """In one view a row is more like the next than like the one after it."""
    starts = np.linspace(0, len(image) - 3, _SAMPLED_ROWS).astype(int)
    first, second, third = (image[starts + offset, :, 1].astype(np.int16) for offset in range(3))
    return bool(np.abs(first - second).mean() > 1.3 * np.abs(first - third).mean() + 0.3)
