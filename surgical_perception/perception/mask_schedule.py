"""When a CPU may move the last instrument mask on by the tracks' flow, in place of finding a new one."""

import cv2
import numpy as np

from surgical_perception.perception.stages.frame_pass import Plan

_MOST_CARRIED = 4  # frames in a row
_SAMPLES = (48, 36)
_SUDDEN_LEVELS, _SUDDEN_SHARE = 40, 0.03  # as when an instrument enters fast, or frames were dropped


class MaskSchedule:
    def __init__(self, every_frame: bool) -> None:
        self._every_frame = every_frame
        self._carried = 0
        self._samples: np.ndarray | None = None

    def may_carry(self, image: np.ndarray, plan: Plan) -> bool:
        """With mono depth, the encoder runs anyway. Without tracks, there is no flow."""
        before, self._samples = self._samples, None
        if self._every_frame or plan.mono or not plan.tracks:
            return False
        fine = cv2.resize(image, (4 * _SAMPLES[0], 4 * _SAMPLES[1]), interpolation=cv2.INTER_NEAREST)
        self._samples = cv2.resize(fine, _SAMPLES, interpolation=cv2.INTER_AREA)
        is_calm = before is not None and (
            (cv2.absdiff(before, self._samples).max(axis=2) > _SUDDEN_LEVELS).mean() < _SUDDEN_SHARE
        )
        self._carried = self._carried + 1 if is_calm and self._carried < _MOST_CARRIED else 0
        return self._carried > 0
