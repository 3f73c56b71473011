"""Plays a source as the camera, and runs depth.launch.py on it."""

from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

from surgical_perception.resources import share_path
from surgical_perception.ros import launching
from surgical_perception.ros.parameters import ReplayParameters


def generate_launch_description() -> LaunchDescription:
    depth = PythonLaunchDescriptionSource(str(share_path("launch", "depth.launch.py")))
    return LaunchDescription(
        [
            *launching.arguments(ReplayParameters, leave_out={"wait_for"}),
            IncludeLaunchDescription(depth),
            launching.node("replay_node", ReplayParameters, wait_for="depth_node"),
        ]
    )
