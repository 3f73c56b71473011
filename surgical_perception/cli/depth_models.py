"""The `depth` command's two models. Each follows its source's calibration, and withholds doubtful metres."""

from pathlib import Path
from typing import Any

from surgical_perception.camera.calibration import Calibration
from surgical_perception.camera.stereo_calibration import StereoCalibration
from surgical_perception.errors import UserError
from surgical_perception.perception.mono_depth import MonoDepth, MonoDepthResult
from surgical_perception.perception.stereo_depth import StereoDepth, StereoDepthResult
from surgical_perception.sources import Frame, Source


class MonoRun:
    def __init__(self, source: Source, calibration: Path | None, **options: Any) -> None:
        self._source, self._given = source, Calibration.load(calibration) if calibration else None
        self.model = MonoDepth(self._given or source.calibration, **options)
        self.is_metric = self.model.is_metric
        self.withheld: dict[str, str] = {}  # the cause, by frame

    def __call__(self, frame: Frame) -> MonoDepthResult | None:
        self.model.calibration = self._given or next(iter(self._source.cameras_of(frame, stereo=False)), None)
        if self.is_metric and not self.model.is_metric:
            self.withheld[frame.name] = "the camera changes to one that the weights are not metric for"
            return None
        return self.model(frame.image)


class StereoRun:
    is_metric = True

    def __init__(self, source: Source, calibration: Path | None, **options: Any) -> None:
        try:
            self._given = StereoCalibration.load(calibration) if calibration else None
        except UserError as error:
            raise UserError(f"{error}; or, to use one eye, give --mode mono") from error
        if not (rig := self._given or source.rig):
            cause = source.calibration_problem or "the source has no stereo calibration"
            raise UserError(f"{cause}; give --calibration, or --mode mono")
        self.model = StereoDepth(rig, **options)
        self.withheld: dict[str, str] = {}

    def __call__(self, frame: Frame) -> StereoDepthResult | None:
        assert frame.right is not None
        self.model.rig = self._given or frame.rig or self.model.rig
        result = self.model(frame.image, frame.right)
        if result.check.problem:
            self.withheld[frame.name] = result.check.problem
            return None
        return result
