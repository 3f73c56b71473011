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
    depth_m: NDArray[np.float32] | None = None  # the truth; NaN where unknown
    pose: NDArray[np.float64] | None = None  # 4x4, camera to world, metres


class Source(ABC):
    """Frames in order. Each iteration starts again from the first."""

    rate_hz: float
    frame_count: int | None = None
    calibration: Calibration | None = None  # of the left or only view
    rig: StereoCalibration | None = None
    is_stereo = False  # whether its frames have a right view

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...
