"""Calibration files in the forms that labs have: a small reader for each, over one record."""

from surgical_perception.camera.calibration_files.calibration_file import CalibrationFile
from surgical_perception.camera.calibration_files.finding import holds_calibration, read_calibration

__all__ = ["CalibrationFile", "holds_calibration", "read_calibration"]
