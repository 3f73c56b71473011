"""ROS messages and topic names, for nodes and bags alike. It needs no rclpy."""
