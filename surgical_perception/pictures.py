"""Results as RGB pictures, for people."""

import cv2
import numpy as np

_RANGE_SAMPLES = 64


def colorize_depth(depth: np.ndarray, limits: tuple[float, float] | None = None) -> np.ndarray:
    """Near is red, far is blue and unknown is black, evenly in inverse depth between `limits`."""
    near, far = limits or depth_limits(depth)
    with np.errstate(divide="ignore", invalid="ignore"):
        level = (1 / depth - np.float32(1 / far)) * np.float32(235 / (1 / near - 1 / far)) + 12
    palette = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], cv2.COLORMAP_TURBO)[..., ::-1].copy()
    palette[0] = 0
    # fmax turns NaN into 0, the palette's black.
    return cv2.applyColorMap(np.fmax(level.clip(1, 255), 0).astype(np.uint8), palette)


def depth_limits(depth: np.ndarray) -> tuple[float, float]:
    """The near and far depth, without outliers."""
    sample = depth[:: 1 + len(depth) // _RANGE_SAMPLES, :: 1 + depth.shape[1] // _RANGE_SAMPLES]
    known = sample[np.isfinite(sample) & (sample > 0)]
    near, far = np.percentile(known, (1, 99)) if known.size else (1, 1)
    return float(near), float(max(far, 1.05 * near))


def side_by_side(*images: np.ndarray) -> np.ndarray:
    """The images in a row, at the first one's height."""
    height = len(images[0])
    return np.hstack([_with_height(image, height) for image in images])


def _with_height(image: np.ndarray, height: int) -> np.ndarray:
    if len(image) == height:
        return image
    width = max(1, round(image.shape[1] * height / len(image)))
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
