"""A rectifiedNN folder of the Hamlyn data set, as Endo-Depth-and-Motion distributes it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.errors import UserError
from surgical_perception.sources.folder import list_images
from surgical_perception.sources.frame import Frame, Source
from surgical_perception.sources.images import read_depth_png, read_image

_METRES_PER_STEP = 0.001


class HamlynSource(Source):
    """Whole images, not the benchmark's crop. There is no rig, as intrinsics.txt holds no baseline."""

    MARKS = ("image01",)
    rate_hz = 25.0

    def __init__(self, folder: Path) -> None:
        self._folder, self.files = folder, list_images(folder / "image01")
        self.frame_count = len(self.files)
        self.is_stereo, self.has_truth = (folder / "image02").is_dir(), (folder / "depth01").is_dir()
        if (folder / "intrinsics.txt").exists():
            self.calibration = _calibration(folder / "intrinsics.txt", *read_image(self.files[0]).shape[:2])

    def __iter__(self) -> Iterator[Frame]:
        for index, file in enumerate(self.files):
            left, depth_m = read_image(file), None
            right = read_image(self._folder / "image02" / file.name) if self.is_stereo else None
            if self.has_truth and self.reads_truth:
                depth_file = self._folder / "depth01" / f"{file.stem}.png"
                depth_m = read_depth_png(depth_file, _METRES_PER_STEP, left.shape[:2])
            yield Frame(left, index / self.rate_hz, file.stem, right, depth_m)


def _calibration(file: Path, height: int, width: int) -> Calibration:
    try:
        (fx, _, cx, *_), (_, fy, cy, *_), _ = np.loadtxt(file, ndmin=2)
        return Calibration.pinhole(width, height, fx, fy, cx, cy)
    except ValueError as error:
        raise UserError(f"{file} is not a camera matrix of three rows ({error}); copy it again") from error
