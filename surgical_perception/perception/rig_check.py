"""Whether a stereo rig's images agree with its calibration."""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.lens import to_raw_points, to_rectified_points
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.networks.cmmcan.ofr import Level
from surgical_perception.perception.mono_depth import MonoDepth

WARN_ABOVE_PX = 1.0
_PROBE = (24, 32)
_MIN_MATCHES = 12
_INVERTED = -0.3  # Stereo and monocular relief correlate at 0.6 to 1 when the eyes are in order.
_JUDGE_EVERY_FRAMES = 10


@dataclass(frozen=True)
class RigCheck:
    vertical_px: float  # The median vertical distance of matches; NaN if the images have too few.
    swapped: bool = False
    problem: str | None = None  # Why metres are withheld.
    warning: str | None = None

    @property
    def allows_metres(self) -> bool:
        """Too few matches to check the rig by are too few to trust."""
        return self.problem is None and not math.isnan(self.vertical_px)


def probe_of(level: Level, field: Tensor, size: tuple[int, ...]) -> Tensor:
    """The flow on a coarse grid (24, 32, 2) in the pixels of `size`, NaN where it is unsure."""
    height, width = level.flow.shape[2:]
    x, y, _, logit = F.interpolate(torch.cat([level.flow, level.logits], dim=1), _PROBE, mode="bilinear")[0]
    sure = (logit > 1.5) & (F.interpolate(field, _PROBE, mode="nearest-exact")[0, 0] > 0)
    flow = torch.stack([x * (size[1] / width / 2), y * (size[0] / height / 2)], dim=-1)
    return torch.where(sure[..., None], flow, torch.nan)


class RigChecker:
    def __init__(self, max_vertical_error: float, device: torch.device, backbone: str | Path | None) -> None:
        if not max_vertical_error > 0:
            raise UserError(
                f"max_vertical_error must be a share of the width above 0, not {max_vertical_error}"
            )
        self.max_vertical_error, self._device, self._backbone = max_vertical_error, device, backbone
        self._mono: MonoDepth | None = None
        self._judged: tuple[StereoCalibration, np.ndarray] | None = None
        self._swapped, self._agreement, self._frames_since = False, 0.0, 0

    def __call__(self, rig: StereoCalibration, probe: np.ndarray, left: np.ndarray) -> RigCheck:
        flow = probe[np.isfinite(probe[..., 0])]
        if len(flow) < _MIN_MATCHES:
            return RigCheck(math.nan)
        vertical_px = _known_median(np.abs(flow[:, 1]))
        self._judge_order(rig, probe, left, vertical_px)
        if self._swapped:
            problem = (
                "the left and right images are swapped, so there is no depth; exchange their topics or files"
            )
            return RigCheck(vertical_px, True, problem)
        apart = f"the eyes are {vertical_px:.1f} px apart vertically"
        if vertical_px > (limit_px := self.max_vertical_error * rig.width):
            problem = (
                f"{apart}, above the limit of {limit_px:.1f} px; the rig may be as far off "
                "sideways, which would falsify depth, so metres are withheld; calibrate again"
            )
            return RigCheck(vertical_px, problem=problem)
        return RigCheck(
            vertical_px, warning=f"{apart}; calibrate again" if vertical_px > WARN_ABOVE_PX else None
        )

    def _judge_order(
        self, rig: StereoCalibration, probe: np.ndarray, left: np.ndarray, vertical_px: float
    ) -> None:
        """Swapped eyes usually give negative parallax. But where the principal points lie far apart, as on
        a da Vinci Xi, they give a plausible scene turned inside out, and only its look gives that away.
        """
        parallax = -probe[..., 0] - rig.disparity_at_infinity_px
        typical = _known_median(parallax)
        if self._judged and self._judged[0] == rig:
            likeness = _correlation(parallax, self._judged[1])
            steady = abs(typical - _known_median(self._judged[1])) < 0.15 * abs(typical)
            self._frames_since += 1
            if steady and likeness > (0.8 if self._frames_since > _JUDGE_EVERY_FRAMES else 0.3):
                return
            # One odd frame of a continuing scene does not overturn the earlier ones.
            self._agreement *= 0.6 if steady and likeness > 0.3 else 0
        else:
            self._agreement = 0.0

        other_parallax, other_vertical_px = _if_swapped(rig, probe)
        if typical <= 0 or other_parallax <= 0 or other_vertical_px > max(2.5 * vertical_px, 0.7):
            self._swapped = typical <= 0
        else:
            self._mono = self._mono or MonoDepth(backbone=self._backbone, device=self._device)
            nearness = 1 / cv2.resize(self._mono(left).depth, _PROBE[::-1])
            self._agreement += _correlation(parallax, nearness)
            rows_fit_better = vertical_px > max(2.5 * other_vertical_px, 0.7)
            self._swapped = self._agreement < (0.1 if rows_fit_better else _INVERTED)
        self._judged, self._frames_since = (rig, parallax), 0


def _if_swapped(rig: StereoCalibration, probe: np.ndarray) -> tuple[float, float]:
    """The matches' median parallax and vertical distance, had each image come from the other camera."""
    rows, columns = np.nonzero(np.isfinite(probe[..., 0]))
    ours = (np.column_stack([columns, rows]) + 0.5) * (rig.width / _PROBE[1], rig.height / _PROBE[0]) - 0.5
    left = to_rectified_points(rig.left, to_raw_points(rig.right, ours + probe[rows, columns]))
    right = to_rectified_points(rig.right, to_raw_points(rig.left, ours))
    across, down = (left - right).T
    return float(np.median(across)) - rig.disparity_at_infinity_px, float(np.median(np.abs(down)))


def _known_median(values: np.ndarray) -> float:
    known = np.sort(values[np.isfinite(values)])  # np.median takes five times as long on so few.
    return float(known[len(known) // 2] + known[(len(known) - 1) // 2]) / 2


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    known = np.isfinite(a + b)
    if known.sum() < _MIN_MATCHES:
        return 0.0
    a, b = a[known] - a[known].mean(), b[known] - b[known].mean()
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-9))
