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
    calibration: Calibration | None = None  # likewise, for a single eye


class Source(ABC):
    """Frames in order. Each iteration starts again from the first."""

    rate_hz: float
    frame_count: int | None = None
    calibration: Calibration | None = None  # of the left or only view
    rig: StereoCalibration | None = None
    calibration_problem: str | None = None  # why one that it holds cannot be used
    is_stereo = False  # whether its frames have a right view
    has_truth = False  # whether `reads_truth` gives its frames a depth
    reads_truth = False  # off by default, as it is slow; it may be switched between two frames

    def cameras_of(self, frame: Frame | None, stereo: bool) -> list[Calibration]:
        """Both eyes' calibrations, the left one's or none. Without a frame, those that it starts with."""
        rig = (frame and frame.rig) or (self.rig if stereo else None)
        if rig:
            return [rig.left, rig.right] if stereo else [rig.left]
        calibration = (frame and frame.calibration) or self.calibration
        return [calibration] if calibration else []

    def close(self) -> None:  # noqa: B027
        """For a process that ends without Python's own clean-up."""

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...
