"""The sizes of image that are accepted. Importing this loads nothing."""

MIN_SIDE_PX, MAX_SIDE_PX = 16, 8192
