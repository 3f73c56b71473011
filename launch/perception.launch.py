"""Every output, from a live camera."""

from launch import LaunchDescription

from surgical_perception.ros import launching
from surgical_perception.ros.parameters import PerceptionParameters


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *launching.arguments(PerceptionParameters),
            launching.node("perception_node", PerceptionParameters),
            launching.rviz(),
        ]
    )
