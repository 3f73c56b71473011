"""Depth from a live camera."""

from launch import LaunchDescription

from surgical_perception.ros import launching
from surgical_perception.ros.parameters import DepthParameters


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *launching.arguments(DepthParameters),
            launching.node("depth_node", DepthParameters),
            launching.rviz(),
        ]
    )
