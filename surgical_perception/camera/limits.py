"""Limits and defaults that the API, the command line and the nodes share. Importing this loads nothing."""

MIN_SIDE_PX, MAX_SIDE_PX = 16, 8192
MIN_WORKING_PX, MAX_WORKING_PX = 128, 1920
MAX_MONO_PX = 1036
MAX_TRACKS = 8192
MAX_ANCHORS = 1024
ANCHOR_HISTORY = 120  # An anchor can be set in any of the last so many frames.

WORKING_PX, CPU_WORKING_PX = 640, 384
FINE_PX = 640  # The images refine the networks' answers at this size, or at a larger working size.
TRACKS = 1024
CONFIDENCE = 0.05
VERTICAL_ERROR, SCALE_DOUBT = 0.01, 0.1
