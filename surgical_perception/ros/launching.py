"""What the launch files share. It runs under the Python of `ros2`, which may lack torch and OpenCV."""

from collections.abc import Collection
from typing import Any

from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription, Shutdown
from launch.conditions import IfCondition
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from surgical_perception.resources import PACKAGE, share_path
from surgical_perception.ros.parameters import LAUNCH_ARGUMENTS, STEREO_EYES, NodeParameters, Spec


def arguments(*nodes: type[NodeParameters], leave_out: Collection[str] = ()) -> list[DeclareLaunchArgument]:
    """Where nodes share a name, the argument is the first one's."""
    specs = dict(LAUNCH_ARGUMENTS)
    for parameters in nodes:
        specs |= {name: spec for name, spec in parameters.specs().items() if name not in specs}
    return [
        DeclareLaunchArgument(
            name, default_value=spec.default_text, description=spec.description, choices=spec.choices or None
        )
        for name, spec in specs.items()
        if name not in leave_out
    ]


def include(file: str, **overrides: Any) -> GroupAction:
    """In a scope of its own, or the `overrides` would hold for all that follows."""
    source = PythonLaunchDescriptionSource(str(share_path("launch", file)))
    return GroupAction([IncludeLaunchDescription(source, launch_arguments=overrides.items())])


def node(executable: str, parameters: type[NodeParameters], **fixed: Any) -> Node:
    """Takes its parameters, but for the `fixed` ones, from the launch arguments. If it fails, all ends."""
    image = LaunchConfiguration("image")
    return _node(
        executable,
        parameters.specs(),
        fixed,
        remappings=[
            ("image_raw", image),
            *((f"{eye}/image_raw", PathJoinSubstitution([eye, image])) for eye in STEREO_EYES),
        ],
        on_exit=lambda event, _: Shutdown(reason=f"{executable} failed") if event.returncode else None,
    )


def rviz() -> Node:
    return _node("rviz_node", {}, {}, condition=IfCondition(LaunchConfiguration("rviz")))


def _node(executable: str, specs: dict[str, Spec], fixed: dict[str, Any], **options: Any) -> Node:
    values: dict[Any, Any] = {
        name: ParameterValue(LaunchConfiguration(name), value_type=type(spec.default))
        for name, spec in {**specs, "use_sim_time": LAUNCH_ARGUMENTS["use_sim_time"]}.items()
    }
    return Node(
        package=PACKAGE,
        executable=executable,
        namespace=LaunchConfiguration("camera"),
        parameters=[values | fixed],
        output="screen",
        **options,
    )
