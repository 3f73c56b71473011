"""Tracked features from a live camera."""

from launch import LaunchDescription

from surgical_perception.ros import launching
from surgical_perception.ros.parameters import FeatureParameters


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *launching.arguments(FeatureParameters),
            launching.node("feature_node", FeatureParameters),
            launching.rviz(),
        ]
    )
