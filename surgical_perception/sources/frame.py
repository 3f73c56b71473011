"""The record that every source yields, and what a source is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration


@dataclass(frozen=True, eq=False)
class Frame:
    image: NDArray[np.uint8]  # HxWx3 RGB: the left or only view
    time_s: float  # since the source's first frame
    name: str  # unique in its source, and usable as a file's stem
    right: NDArray[np.uint8] | None = None
    depth_m: NDArray[np.float32] | None = None  # the truth: z in `image`'s view; NaN where unknown
    pose: NDArray[np.float64] | None = None  # 4x4, camera to world, metres
    occluded: NDArray[np.bool_] | None = None  # where `depth_m` is hidden from one of the eyes
    rig: StereoCalibration | None = None  # where it changes between frames; it wins over the source's


class Source(ABC):
    """Frames in order. Each iteration starts again from the first."""

    rate_hz: float
    frame_count: int | None = None
    calibration: Calibration | None = None  # of the left or only view
    rig: StereoCalibration | None = None
    is_stereo = False  # whether its frames have a right view
    has_truth = False  # whether `reads_truth` gives its frames a depth
    reads_truth = False  # off by default, as it is slow; it may be switched between two frames

    def cameras_of(self, frame: Frame | None, stereo: bool) -> list[Calibration]:
        """A calibration for each eye, or none. Without a frame, those that the source starts with."""
        if frame and frame.rig:
            return [frame.rig.left, frame.rig.right][: 1 + stereo]
        if stereo:
            return [self.rig.left, self.rig.right] if self.rig else []
        return [self.calibration] if self.calibration else []

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...
