"""The verdict on a frame: whether its depth can be trusted, and if not, why."""
