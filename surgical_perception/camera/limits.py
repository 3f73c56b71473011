"""Limits and defaults that the API, the command line and the nodes share. Importing this loads nothing."""

MIN_SIDE_PX, MAX_SIDE_PX = 16, 8192
MIN_WORKING_PX, MAX_WORKING_PX = 128, 1920
MAX_TRACKS = 8192

WORKING_PX, TRACKING_PX = 640, 256
TRACKS = 1024
CONFIDENCE = 0.05
VERTICAL_ERROR, SCALE_DOUBT = 0.01, 0.1
