"""Times each job beside its peers, through Python, the command line and ROS."""
