"""The camera's pose, by stereo odometry on tissue."""
