"""Frames from image files: one image, a folder of them, or left/ and right/ folders."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.calibration_files import holds_calibration, read_calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.sources.frame import Frame, Source
from surgical_perception.sources.images import IMAGE_SUFFIXES, find_images, read_image


class FolderSource(Source):
    """A left.yaml in the folder is the calibration. With right.yaml it is the rig, as is an OpenCV file."""

    rate_hz = 25.0

    def __init__(self, path: Path) -> None:
        self._left = list_images(path / "left" if (path / "left").is_dir() else path)
        self._right = (
            list_images(path / "right") if (path / "left").is_dir() and (path / "right").is_dir() else []
        )
        if self._right and len(self._right) != len(self._left):
            raise UserError(
                f"{path} has {len(self._left)} images in left/ and {len(self._right)} in right/; "
                "give each image its partner"
            )
        self._path = path
        self.frame_count = len(self._left)
        self.is_stereo = bool(self._right)
        if (path / "left.yaml").is_file():
            self.calibration = Calibration.load(path)

    @cached_property
    def rig(self) -> StereoCalibration | None:  # type: ignore[override]
        """Read on first use, so that a faulty rig does not keep one eye from being used alone."""
        if not (self.is_stereo and holds_calibration(self._path)):
            return None
        file = read_calibration(self._path)
        return file.rig() if file.is_stereo else None

    def __iter__(self) -> Iterator[Frame]:
        # a.png beside a.jpg must not share a name, or their results would overwrite each other.
        stems_differ = len({file.stem for file in self._left}) == len(self._left)
        for index, file in enumerate(self._left):
            right = read_image(self._right[index]) if self._right else None
            yield Frame(
                read_image(file), index / self.rate_hz, file.stem if stems_differ else file.name, right
            )


def list_images(path: Path) -> list[Path]:
    files = [path] if path.is_file() else find_images(path)
    if not files:
        raise UserError(f"{path} holds no images ({' '.join(IMAGE_SUFFIXES)}); give the folder that has them")
    return files
