"""The sizes of image that are accepted. Importing this loads nothing."""

MIN_SIDE_PX, MAX_SIDE_PX = 16, 8192
MIN_WORKING_PX, MAX_WORKING_PX = 128, 1920
