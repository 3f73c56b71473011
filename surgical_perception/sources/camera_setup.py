"""The one place where a frame gets its eyes and its calibration, for nodes, commands and training."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.calibration_files import CalibrationFile, read_calibration
from surgical_perception.camera.calibration_files.record import Size
from surgical_perception.camera.options import CameraOptions, Packing, setting
from surgical_perception.camera.packing import apparent_packing, eye_size, unpack
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.sources.frame import Camera, Frame

GIVE_CALIBRATION = f"give {setting('calibration', 'PATH')}"


class CameraSetup:
    """Applies what the user says to what a recording or a driver states."""

    def __init__(self, options: CameraOptions) -> None:
        self._options = options
        self.file: CalibrationFile | None = (
            read_calibration(options.calibration) if options.calibration else None
        )
        self._is_in_rows: dict[Size, bool] = {}
        # A stream repeats these for every frame.
        self._camera_of = lru_cache(maxsize=4)(self._work_out_camera)
        self._from_file = lru_cache(maxsize=8)(self._read_file)

    def __call__(self, recorded: Frame) -> Frame:
        """The frame with its eyes apart, and the calibration of those very pixels or why there is none."""
        views = [recorded.image] if recorded.right is None else [recorded.image, recorded.right]
        if len(views) == 1:
            views = self._unpacked(recorded.image, recorded.camera)
        if self._options.swap_eyes:
            views.reverse()
        choice = self._options.rectification
        is_rectified = recorded.is_rectified if choice == "auto" else choice == "skip"
        camera = self._camera_of(recorded.camera, tuple(map(_size_of, views)), is_rectified)
        right = views[1] if len(views) == 2 else None
        return replace(recorded, image=views[0], right=right, camera=camera, is_rectified=is_rectified)

    def _unpacked(self, image: np.ndarray, stated: Camera) -> list[np.ndarray]:
        whole, packing = _size_of(image), self._options.packing
        if packing == "auto":
            packing = self._packing_by_size(image, stated)
        if packing == "none":
            return [image]
        return unpack(image, packing, stretch=self._is_calibrated_for(whole, stated))

    def _packing_by_size(self, image: np.ndarray, stated: Camera) -> Packing:
        whole = _size_of(image)
        if self._is_calibrated_for(whole, stated):
            return "none"
        if self._is_calibrated_for(eye_size("side_by_side", *whole), stated):
            return "side_by_side"
        if not self._is_calibrated_for(eye_size("stacked", *whole), stated):
            return "none"
        # Both have the same size. The first picture that shows which it is decides for all after it.
        if whole not in self._is_in_rows and (looks := apparent_packing(image)) != "none":
            self._is_in_rows = {whole: looks == "alternate_rows"}
        return "alternate_rows" if self._is_in_rows.get(whole) else "stacked"

    def _is_calibrated_for(self, size: Size, stated: Camera) -> bool:
        eye = (self._from_file(size) if self.file else stated).calibration
        return eye is not None and (eye.width, eye.height) == size

    def _read_file(self, size: Size) -> Camera:
        """The size counts only for a file that states none."""
        assert self.file
        try:
            left = self.file.left(size)
        except UserError as error:
            return Camera(problem=str(error))
        try:
            return Camera(left, self.file.rig(size))
        except UserError as error:
            return Camera(left, problem=str(error))

    def _work_out_camera(self, stated: Camera, sizes: tuple[Size, ...], is_rectified: bool) -> Camera:
        camera = self._from_file(sizes[0]) if self.file else stated
        if is_rectified and camera.rig and camera.rig.left.own_rectification:
            camera = self._of_rectified_images(camera.rig, stated)
        elif is_rectified:
            camera = Camera(
                camera.calibration and camera.calibration.rectified(),
                camera.rig and camera.rig.rectified(),
                camera.problem,
            )
        if len(sizes) == 1:  # It may be the right eye, by a file of its own.
            camera = replace(camera, rig=None)
        eyes: list[Calibration] = []
        try:
            for index, (eye, size) in enumerate(zip(camera.eyes, sizes, strict=False)):
                eyes.append(self._fitted(eye, index, size))
            if len(eyes) == 2:
                return Camera.of_rig(StereoCalibration(eyes[0], _on_the_same_rows(*eyes)))
        except UserError as error:
            return Camera(eyes[0] if eyes else None, problem=str(error))
        return Camera(eyes[0] if eyes else None, problem=camera.problem if len(eyes) < len(sizes) else None)

    def _of_rectified_images(self, rig: StereoCalibration, stated: Camera) -> Camera:
        """Each tool rectifies a rig in its own way, and an OpenCV file does not say which was taken."""
        if not any(eye.D.any() or not np.allclose(eye.R, np.eye(3)) for eye in (rig.left, rig.right)):
            return Camera.of_rig(rig)  # It is the rectified images' own.
        if stated.rig and not stated.rig.left.own_rectification:
            return Camera.of_rig(stated.rig.rectified())
        if self._options.rectification == "skip":
            return Camera.of_rig(rig.rectified())
        return Camera(
            problem="the images are rectified already, and the calibration does not say how; give the "
            "rectifier's own left.yaml and right.yaml, or the raw images"
        )

    def _fitted(self, eye: Calibration, index: int, size: Size) -> Calibration:
        width, height = size
        spare = eye.width - width, eye.height - height
        if spare == (0, 0):
            return eye
        if self._options.crop:
            return eye.cropped(*self._options.crop_offsets(*spare)[index], width, height)
        origin = f"the calibration {self.file.path}" if self.file else "the camera's own calibration"
        fix = "calibrate at this size" if self.file else f"calibrate at this size, or {GIVE_CALIBRATION}"
        if min(spare) >= 0:
            fix += f"; if they were cropped, not scaled, say where: {setting('crop', 'X,Y')}"
        raise UserError(
            f"{origin} is for {eye.width}x{eye.height}, but the images are {width}x{height}; {fix}"
        )


def _on_the_same_rows(left: Calibration, right: Calibration) -> Calibration:
    """Eyes that were cropped at different heights are rectified onto the left one's rows."""
    P = right.P.copy()
    P[1, 2] = left.P[1, 2]
    return replace(right, P=P)


def _size_of(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]
