"""A keyframe folder of the SCARED data set."""

import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray

from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.sources.frame import METRES_PER_MM, Camera, Frame, Recording
from surgical_perception.sources.images import read_image
from surgical_perception.sources.numbered_files import NumberedFiles
from surgical_perception.sources.video import VideoSource

_CALIBRATION = "endoscope_calibration.yaml"
_MAX_JSON_BYTES = 1 << 20
_MAX_TIFF_BYTES_PER_PX = 2 * 3 * 8 + 1  # two views of XYZ in doubles, and tags


class ScaredSource(Recording):
    """The video's frames or, where there is no video, the keyframe alone."""

    @staticmethod
    def lies_in(folder: Path) -> bool:
        marks = ("Left_Image.png", "data/rgb.mp4", "data/scene_points.tar.gz", "data/frame_data.tar.gz")
        video_only = all((folder / name).exists() for name in ("rgb.mp4", _CALIBRATION))
        return video_only or any((folder / mark).exists() for mark in marks)

    def __init__(self, folder: Path) -> None:
        # Copies that hold only the video often have no data/.
        self._folder, self._data = folder, folder if (folder / "rgb.mp4").exists() else folder / "data"
        self._video_file = self._data / "rgb.mp4"
        if not (folder / _CALIBRATION).is_file():
            raise UserError(f"{folder / _CALIBRATION} is missing; copy the whole keyframe folder")
        self.rig = StereoCalibration.load(folder / _CALIBRATION)
        self._camera = Camera.of_rig(self.rig)
        self.has_video = self._video_file.exists()
        if self.has_video:
            self._video = VideoSource(self._video_file)
            self.rate_hz, self.frame_count = self._video.rate_hz, self._video.frame_count
            self.has_truth = self._points().exist
        elif self._points().exist or self._poses().exist:
            raise UserError(f"{self._video_file} is missing; copy the whole keyframe folder")
        else:
            self.rate_hz, self.frame_count = 25.0, 1
            self.has_truth = (folder / "left_depth_map.tiff").exists()

    def __iter__(self) -> Iterator[Frame]:
        return self._video_frames(None) if self.has_video else iter([self.keyframe(self.reads_truth)])

    def select(self, indices: Iterable[int]) -> Iterator[Frame]:
        """These frames, counted from 0, with their truth: each once, in rising order."""
        missing = set(indices)
        if not missing:
            return
        for frame in self._video_frames(frozenset(missing)) if self.has_video else [self.keyframe()]:
            if int(frame.name) in missing:
                missing.remove(int(frame.name))
                yield frame
        if missing:
            raise UserError(
                f"{self._video_file} has no frame {min(missing)} (counting from 0), as it "
                f"{'ends before' if self.has_video else 'is missing'}; copy the keyframe folder again"
            )

    def keyframe(self, truth: bool = True) -> Frame:
        """The still pair, whose truth is measured rather than moved by the robot's kinematics."""
        left, right = (self._still(self._folder / f"{eye}_Image.png") for eye in ("Left", "Right"))
        file = self._folder / "left_depth_map.tiff"
        depth_m = self._depth(file, str(file), views=1) if truth and file.exists() else None
        return Frame(left, 0.0, "000000", right, depth_m, camera=self._camera)

    def _video_frames(self, wanted: frozenset[int] | None) -> Iterator[Frame]:
        with self._points() as points, self._poses() as poses:
            for stacked in self._video.frames(wanted):
                index = int(stacked.name)
                self._check_size(self._video_file, stacked.image.shape, views=2)
                left, right = np.split(stacked.image, 2)
                pose = _pose(poses.read(index), poses.name_of(index)) if poses.exist else None
                depth_m = None
                if points.exist and (wanted or self.reads_truth):
                    # Closed at once: tifffile's reference cycles would keep dozens of these alive.
                    with io.BytesIO(points.read(index)) as tiff:
                        depth_m = self._depth(tiff, points.name_of(index), views=2)
                yield Frame(left, stacked.time_s, stacked.name, right, depth_m, pose, camera=self._camera)
                if wanted and index == max(wanted):
                    break
            poses.verify()
            if wanted or self.reads_truth:
                points.verify()

    def _points(self) -> NumberedFiles:
        max_bytes = self.rig.width * self.rig.height * _MAX_TIFF_BYTES_PER_PX
        return NumberedFiles(self._data, "scene_points", ".tiff", max_bytes)

    def _poses(self) -> NumberedFiles:
        return NumberedFiles(self._data, "frame_data", ".json", _MAX_JSON_BYTES)

    def _still(self, file: Path) -> NDArray[np.uint8]:
        image = read_image(file)
        self._check_size(file, image.shape, views=1)
        return image

    def _depth(self, content: Path | io.BytesIO, name: str, views: int) -> NDArray[np.float32]:
        try:
            with tifffile.TiffFile(content) as tiff:
                self._check_size(name, tiff.pages.first.shape, views)
                z_mm = tiff.pages.first.asarray()[: self.rig.height, :, 2]
        except UserError:
            raise
        except Exception as error:  # tifffile lets its parsers' and codecs' own errors through
            raise UserError(f"cannot decode {name} ({error}); download it again") from error
        depth_m = np.multiply(z_mm, METRES_PER_MM, dtype=np.float32)
        # Unknown is NaN in a keyframe and zero in a video.
        depth_m[(depth_m <= 0) | np.isinf(depth_m)] = np.nan
        return depth_m

    def _check_size(self, name: object, shape: tuple[int, ...], views: int) -> None:
        wanted = (views * self.rig.height, self.rig.width, 3)
        if shape != wanted:
            raise UserError(
                f"{name} has the shape {shape}, but {_CALIBRATION} needs {wanted}; use SCARED's own files"
            )


def _pose(content: bytes, name: str) -> NDArray[np.float64]:
    try:
        world_to_camera = np.array(json.loads(content)["camera-pose"], np.float64).reshape(4, 4)
        if not np.isfinite(world_to_camera).all():
            raise ValueError("it is not finite")
        pose = np.linalg.inv(world_to_camera).astype(np.float64)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise UserError(f"{name} has no 4x4 camera-pose ({error}); download it again") from error
    pose[:3, 3] *= METRES_PER_MM
    return pose
