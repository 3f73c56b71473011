"""A recording's frames, each with its eyes apart and the calibration that fits it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.options import CameraOptions
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.sources.camera_setup import GIVE_CALIBRATION, CameraSetup
from surgical_perception.sources.frame import Camera, Frame, Recording


class Source:
    """Each iteration starts again from the first frame. `camera` and `is_stereo` are that frame's."""

    def __init__(self, recording: Recording, options: CameraOptions) -> None:
        self.recording = recording
        self._unreadable: Camera | None = None
        try:
            found = options.calibration or recording.calibration_path
            self._setup = CameraSetup(replace(options, calibration=found))
        except UserError as error:
            if options.calibration:
                raise
            # A file that merely lies there must not keep the images from being used.
            self._setup, self._unreadable = CameraSetup(options), Camera(problem=str(error))
        self._is_given = bool(options.calibration)
        # The first iteration goes on from this frame, so that it is not decoded twice.
        frames = self._frames()
        self.first = first = next(frames)
        self.camera, self.is_stereo = first.camera, first.right is not None
        self._begun: Iterator[Frame] | None = chain([first], frames)
        self._began_with_truth = recording.reads_truth

    @property
    def calibration(self) -> Calibration | None:
        return self.camera.calibration

    @property
    def rig(self) -> StereoCalibration | None:
        return self.camera.rig

    @property
    def rate_hz(self) -> float:
        return self.recording.rate_hz

    @property
    def frame_count(self) -> int | None:
        """An upper limit, as broken frames and those with no partner are left out."""
        return self.recording.frame_count

    @property
    def has_truth(self) -> bool:
        return self.recording.has_truth

    @property
    def has_calibration_file(self) -> bool:
        return self._setup.file is not None

    @property
    def is_meant_for_stereo(self) -> bool:
        """Whether there is a rig, or a file that should have given one."""
        file = self._setup.file
        return bool(self.rig or self._is_given or self._unreadable or (file and file.is_stereo))

    def require_rig(self, other_fix: str = "") -> StereoCalibration:
        if self.rig:
            return self.rig
        cause = self.camera.problem or f"the source has no stereo calibration; {GIVE_CALIBRATION}"
        raise UserError(cause + other_fix)

    def __iter__(self) -> Iterator[Frame]:
        begun, self._begun = self._begun, None
        frames = begun if begun and self._began_with_truth == self.recording.reads_truth else self._frames()
        for frame in frames:
            if len(frame.camera.eyes) < len(self.camera.eyes):
                raise UserError(f"from frame {frame.name} on, {frame.camera.problem}")
            yield frame

    def _frames(self) -> Iterator[Frame]:
        for frame in self.recording:
            yield self._setup(replace(frame, camera=self._unreadable) if self._unreadable else frame)
