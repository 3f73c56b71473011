"""The verdict on metres: whether a stereo rig's images agree with each other and with its calibration."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from surgical_perception.camera.disparity import MAX_DEPTH_M
from surgical_perception.camera.options import setting
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.perception.checks.eye_order import EyeOrder
from surgical_perception.perception.checks.frozen_eye import FrozenEye
from surgical_perception.perception.checks.one_image import shows_one_image
from surgical_perception.perception.checks.probe import MIN_MATCHES, known_median, raw_matches
from surgical_perception.perception.checks.verdict import Cause, Check

WARN_ABOVE_PX = 1.0
# Metres return at once below this share of a limit, and just below the limit only after so many frames.
_CLEARLY_BELOW, _FRAMES_BELOW = 0.8, 50

_BLIND = "the eyes have too little in common for depth; one may be covered, dark or without a signal"
_ONE_IMAGE = (
    "both eyes show the same image, so there is no depth; give each eye its own topic, file or cable, "
    "and set the scope to 3-D"
)
_SWAPPED = (
    f"the left and right images are swapped, so there is no depth; give {setting('swap_eyes', 'true')}, "
    "or exchange their topics or files"
)
_RECTIFIED = (
    "the images are rectified already, and rectifying them again falsifies depth; "
    f"give {setting('rectification', 'skip')}"
)
_NO_PARALLAX = (
    f"by this calibration the scene is over {MAX_DEPTH_M:g} m away or behind the camera, so there is no "
    "depth; calibrate again"
)


class RigChecker:
    def __init__(self, max_vertical_error: float, max_scale_doubt: float) -> None:
        if not max_vertical_error > 0:
            raise UserError(
                f"max_vertical_error must be a share of the width above 0, not {max_vertical_error}"
            )
        if not max_scale_doubt > 0:
            raise UserError(f"max_scale_doubt must be a share above 0, such as 0.1, not {max_scale_doubt}")
        self.max_vertical_error, self.max_scale_doubt = max_vertical_error, max_scale_doubt
        self.reset()

    def reset(self) -> None:
        """The next pair does not follow the last."""
        self._rig: StereoCalibration | None = None

    def __call__(
        self,
        rig: StereoCalibration,
        eyes: Sequence[np.ndarray],
        probe: np.ndarray,
        mono_depth: Callable[[], np.ndarray | None],
    ) -> Check:
        """`eyes` are the images as they came, and `mono_depth` gives that of the rectified left one."""
        if rig != self._rig:
            self._order, self._frozen = EyeOrder(rig), FrozenEye()
            self._withheld_for, self._limits = 0, (0.0, 0.0)
        self._rig = rig
        flow = probe[np.isfinite(probe[..., 0])]
        check, parallax_px = Check(), math.nan
        if len(flow) >= MIN_MATCHES:
            vertical_px = known_median(np.abs(flow[:, 1]))
            parallax_px = -known_median(flow[:, 0]) - rig.disparity_at_infinity_px
            check = Check(vertical_px, vertical_px / parallax_px if parallax_px > 0 else math.inf)

        def refused(cause: Cause, problem: str) -> Check:
            return replace(check, cause=cause, problem=problem)

        frozen = self._frozen(eyes, probe, parallax_px)
        if len(flow) >= MIN_MATCHES and shows_one_image(rig, eyes, probe):
            return refused("one_image", _ONE_IMAGE)
        if frozen is not None:
            return refused(
                "frozen",
                f"the {('left', 'right')[frozen]} image has stopped changing while the other moves, so there "
                "is no depth; check that eye's cable and capture, and restart its driver",
            )
        if len(flow) < MIN_MATCHES:
            return Check(cause="blind", warning=_BLIND)
        self._order.update(probe, parallax_px, check.vertical_px, mono_depth)
        if self._order.seems_swapped and self._order.doubt_if_swapped <= self.max_scale_doubt:
            return refused("swapped", _SWAPPED)
        has_parallax = parallax_px > rig.focal_px * rig.baseline_m / MAX_DEPTH_M
        if not has_parallax and check.vertical_px <= WARN_ABOVE_PX:
            return refused("no_parallax", _NO_PARALLAX)
        if self._is_in_doubt(check, rig.width) or self._order.seems_swapped or not has_parallax:
            if _lines_up_as_it_came(rig, probe, check.vertical_px):
                return refused("rectified_twice", _RECTIFIED)
            return refused("stale", self._explain_stale(check, rig.width))
        if check.vertical_px > WARN_ABOVE_PX:
            warning = f"{_apart(check)}, so depth may be {check.scale_doubt:.0%} off; calibrate again"
            return replace(check, cause="rows_apart", warning=warning)
        return check

    def _is_in_doubt(self, check: Check, width: int) -> bool:
        limits = self.max_scale_doubt, self.max_vertical_error * width
        share_of_limit = max(check.scale_doubt / limits[0], check.vertical_px / limits[1])
        if share_of_limit > 1:
            self._withheld_for = _FRAMES_BELOW
        elif share_of_limit < _CLEARLY_BELOW or limits != self._limits:
            self._withheld_for = 0
        else:
            self._withheld_for = max(self._withheld_for - 1, 0)
        self._limits = limits
        return self._withheld_for > 0

    def _explain_stale(self, check: Check, width: int) -> str:
        measure = ""
        if check.vertical_px > (limit_px := self.max_vertical_error * width):
            measure = f", above the limit of {limit_px:.1f} px"
        elif math.isfinite(check.scale_doubt):
            measure = f", {check.scale_doubt:.0%} of their parallax (the limit is {self.max_scale_doubt:.0%})"
        return (
            f"{_apart(check)}{measure}; the rig may be as far off sideways, which would falsify depth, "
            "so metres are withheld; calibrate again"
        )


def _apart(check: Check) -> str:
    return f"the eyes are {check.vertical_px:.1f} px apart vertically"


def _lines_up_as_it_came(rig: StereoCalibration, probe: np.ndarray, vertical_px: float) -> bool:
    left, right = raw_matches(rig, probe)
    return known_median(np.abs(left[:, 1] - right[:, 1])) < min(0.2 * vertical_px, rig.width / 1000)
