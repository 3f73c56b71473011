"""Calibration, rectification and the endoscope's field."""
