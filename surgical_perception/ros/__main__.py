"""`python -m surgical_perception.ros NODE --ros-args ...` runs a node without `ros2 run`."""

import sys

from surgical_perception.ros.main import run_node

run_node(sys.argv[1] if len(sys.argv) > 1 else "")
