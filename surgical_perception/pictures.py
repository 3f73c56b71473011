"""Results as RGB pictures, for people."""

import cv2
import numpy as np

_RANGE_SAMPLES = 64
_WHITE = (255, 255, 255)


def colorize_depth(
    depth: np.ndarray, limits: tuple[float, float] | None = None, in_metres: bool = False
) -> np.ndarray:
    """Near is red, far is blue and unknown is black, evenly in inverse depth between `limits`.

    Depth `in_metres` gets a scale in millimetres, in the bottom left corner.
    """
    near, far = limits or depth_limits(depth)
    picture = _depth_colours(depth, near, far)
    if in_metres and picture.any():
        _draw_scale(picture, near, far)
    return picture


def _draw_scale(picture: np.ndarray, near_m: float, far_m: float) -> None:
    unit = max(7, picture.shape[1] // 64)
    length = 18 * unit
    depths_m = 1 / np.linspace(1 / near_m, 1 / far_m, length + 1, dtype=np.float32)
    scale = np.zeros((4 * unit, length + 7 * unit, 3), np.uint8)
    scale[unit // 2 : 3 * unit // 2, unit : unit + length + 1] = _depth_colours(depths_m[None], near_m, far_m)
    for x, suffix in ((0, ""), (length // 2, ""), (length, " mm")):
        cv2.line(scale, (unit + x, unit // 2), (unit + x, 2 * unit), _WHITE)
        label, start = f"{1000 * depths_m[x]:.0f}{suffix}", (max(unit // 2, x), 7 * unit // 2)
        cv2.putText(
            scale, label, start, cv2.FONT_HERSHEY_SIMPLEX, unit / 22, _WHITE, 1 + unit // 16, cv2.LINE_AA
        )
    if len(scale) <= len(picture) and scale.shape[1] <= picture.shape[1]:
        picture[-len(scale) :, : scale.shape[1]] = scale


def _depth_colours(depth: np.ndarray, near: float, far: float) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        level = (1 / depth - np.float32(1 / far)) * np.float32(235 / (1 / near - 1 / far)) + 12
    palette = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], cv2.COLORMAP_TURBO)[..., ::-1].copy()
    palette[0] = 0
    # fmax turns NaN into 0, the palette's black.
    return cv2.applyColorMap(np.fmax(level.clip(1, 255), 0).astype(np.uint8), palette)


def colorize_error(error: np.ndarray, hottest: float) -> np.ndarray:
    """From dark purple at 0 to pale yellow at `hottest`; unknown is black."""
    level = np.fmax((30 + error * 225 / hottest).clip(0, 255), 0).astype(np.uint8)
    return cv2.applyColorMap(level, cv2.COLORMAP_INFERNO)[..., ::-1]


def depth_limits(depth: np.ndarray) -> tuple[float, float]:
    """The near and far depth, without outliers."""
    sample = depth[:: 1 + len(depth) // _RANGE_SAMPLES, :: 1 + depth.shape[1] // _RANGE_SAMPLES]
    known = sample[np.isfinite(sample) & (sample > 0)]
    near, far = np.percentile(known, (1, 99)) if known.size else (1, 1)
    return float(near), float(max(far, 1.05 * near))


def _line_px(image: np.ndarray) -> int:
    return 2 + max(image.shape) // 800


def outline_mask(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    outlines, _ = cv2.findContours((mask > 0).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(image.copy(), outlines, -1, (0, 220, 255), _line_px(image))


def draw_tracks(
    image: np.ndarray, points: np.ndarray, points_prev: np.ndarray, ages: np.ndarray
) -> np.ndarray:
    """Each track as a dot with its last step: white when new, then yellow, and green after ten frames."""
    picture, thickness = image.copy(), _line_px(image)
    starts = np.where(np.isnan(points_prev), points, points_prev)
    steps = np.stack([starts, points], axis=1).round().astype(np.int32)
    for colour, chosen in (
        ((255, 255, 255), ages == 0),
        ((255, 230, 0), ages > 0),
        ((0, 255, 110), ages >= 10),
    ):
        cv2.polylines(picture, list(steps[chosen]), False, colour, thickness)
    return picture


def ring(width: int, height: int, count: int) -> np.ndarray:
    """An outline (count, 2) around the middle of an image."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    radius = 0.2 * min(width, height)
    return (width / 2, height / 2) + radius * np.column_stack([np.cos(angles), np.sin(angles)])


def draw_anchors(
    image: np.ndarray,
    points: np.ndarray,
    visible: np.ndarray,
    outlines: np.ndarray,
    in_front: np.ndarray | None,
) -> np.ndarray:
    """Visible anchors are green and hidden ones orange. Nothing is drawn inside the mask `in_front`."""
    picture, thickness = image.copy(), _line_px(image)
    rounded = points.clip(-1e4, 2e4).round().astype(np.int32)
    ends = np.arange(len(points))  # A point's line ends on itself, and an outline's on its next point.
    for outline in set(outlines.tolist()) - {0}:
        ends[outlines == outline] = np.roll(ends[outlines == outline], -1)
    steps = np.stack([rounded, rounded[ends]], axis=1)
    seen = visible | visible[ends]
    for colour, chosen in (((255, 160, 0), ~seen), ((0, 255, 110), seen)):
        for part, width in ((outlines > 0, thickness), (outlines == 0, 4 * thickness)):
            cv2.polylines(picture, list(steps[chosen & part]), False, colour, width, cv2.LINE_AA)
    return picture if in_front is None else cv2.copyTo(image, in_front.view(np.uint8), picture)


def draw_matches(a: np.ndarray, b: np.ndarray, points_a: np.ndarray, points_b: np.ndarray) -> np.ndarray:
    """The images side by side. Partners share a colour, and lines join a few of them."""
    picture, thickness = side_by_side(a, b), _line_px(a)
    points_b = (points_b + 0.5) * len(a) / len(b) - 0.5 + (a.shape[1], 0)
    for index, (start, end) in enumerate(np.stack([points_a, points_b], axis=1).round().astype(int).tolist()):
        x, y = start[0] / a.shape[1], start[1] / len(a)
        colour = (255 * x * y, 255 * (1 - x * y), 255 * (1 - x))
        for point in (start, end):
            cv2.circle(picture, point, thickness, colour, -1, cv2.LINE_AA)
        if index % (1 + len(points_a) // 25) == 0:
            cv2.line(picture, start, end, colour, 1, cv2.LINE_AA)
    return picture


def side_by_side(*images: np.ndarray) -> np.ndarray:
    """The images in a row, at the first one's height."""
    height = len(images[0])
    return np.hstack([_with_height(image, height) for image in images])


def _with_height(image: np.ndarray, height: int) -> np.ndarray:
    if len(image) == height:
        return image
    width = max(1, round(image.shape[1] * height / len(image)))
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
