"""Plays a source as the camera, and runs perception.launch.py on it."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.substitutions import LaunchConfiguration, PythonExpression

from surgical_perception.camera.options import HELP
from surgical_perception.ros import launching
from surgical_perception.ros.parameters import (
    LAUNCH_ARGUMENTS,
    PerceptionParameters,
    ReplayParameters,
)


def generate_launch_description() -> LaunchDescription:
    # replay_node applies these, and its CameraInfo tells perception_node the outcome.
    specs = ReplayParameters.specs()
    applied = {name: specs[name].default_text for name in (*HELP, "frame_id")}
    applied["packing"] = PythonExpression(
        ["'auto' if '", LaunchConfiguration("packing"), "' == 'auto' else 'none'"]
    )
    return LaunchDescription(
        [
            *launching.arguments(
                ReplayParameters, PerceptionParameters, leave_out={"wait_for", "use_sim_time"}
            ),
            DeclareLaunchArgument(
                "use_sim_time",
                default_value=LaunchConfiguration("clock"),
                description=LAUNCH_ARGUMENTS["use_sim_time"].description,
            ),
            launching.include("perception.launch.py", **applied),
            launching.node("replay_node", ReplayParameters, wait_for="perception_node"),
        ]
    )
