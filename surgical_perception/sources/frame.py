"""A frame and its camera, and what yields frames."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration

METRES_PER_MM = 0.001  # Data sets state lengths in millimetres.


@dataclass(frozen=True)
class Camera:
    """The calibration of some images. For rectified ones, it is a pinhole camera that changes nothing."""

    calibration: Calibration | None = None  # of the left or only eye
    rig: StereoCalibration | None = None
    problem: str | None = None  # why one of these is missing, and the fix

    @classmethod
    def of_rig(cls, rig: StereoCalibration) -> "Camera":
        return cls(rig.left, rig)

    @property
    def eyes(self) -> list[Calibration]:
        """Both eyes' calibrations, the left one's, or none."""
        if self.rig:
            return [self.rig.left, self.rig.right]
        return [self.calibration] if self.calibration else []


@dataclass(frozen=True, eq=False)
class Frame:
    image: NDArray[np.uint8]  # HxWx3 RGB: the left or only view
    time_s: float  # since the source's first frame
    name: str  # unique in its source, and usable as a file's stem
    right: NDArray[np.uint8] | None = None
    depth_m: NDArray[np.float32] | None = None  # the truth: z in `image`'s view; NaN where unknown
    pose: NDArray[np.float64] | None = None  # 4x4, camera to world, metres
    occluded: NDArray[np.bool_] | None = None  # where `depth_m` is hidden from one of the eyes
    camera: Camera = Camera()
    is_rectified: bool = False  # whether the images were rectified before they came

    @property
    def calibration(self) -> Calibration | None:
        return self.camera.calibration

    @property
    def rig(self) -> StereoCalibration | None:
        return self.camera.rig


class Recording(ABC):
    """Frames as they were stored, with the camera that the recording itself states. `Source` finishes them.

    Each iteration starts again from the first frame.
    """

    rate_hz: float
    frame_count: int | None = None
    calibration_path: Path | None = None  # of calibration files that lie with the frames
    has_truth = False  # whether `reads_truth` gives its frames a depth
    reads_truth = False  # off by default, as it is slow; it may be switched between two frames

    def close(self) -> None:  # noqa: B027
        """Frees what it holds open."""

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...
