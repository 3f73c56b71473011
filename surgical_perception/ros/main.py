"""A node's process: set-up, signals, errors in one line, and the exit."""

import signal
import sys
import traceback
from importlib import import_module
from typing import NoReturn

from surgical_perception.errors import UserError
from surgical_perception.ros.process_tuning import tune_process

# Executable (and module) name to class. Each also has a link in scripts/.
NODES = {
    "depth_node": "DepthNode",
    "feature_node": "FeatureNode",
    "perception_node": "PerceptionNode",
    "replay_node": "ReplayNode",
    "rviz_node": "RvizNode",
}


def run_node(name: str) -> NoReturn:
    signals: list[int] = []
    # Only noting the signal lets a second one arrive at any moment, even in the middle of an import.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    status = 1
    try:
        _spin(name, signals)
        status = 0
    except UserError as error:
        print(f"{name}: error: {error}", file=sys.stderr)
    except ImportError as error:
        print(f"{name}: error: {explain_import_error(error)}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    for number in (signal.SIGINT, signal.SIGTERM):  # Python drops its handlers before it has ended.
        signal.signal(number, signal.SIG_IGN)
    sys.exit(status)


def explain_import_error(error: ImportError) -> str:
    cause = str(error).strip().partition("\n")[0]
    return (
        f"{sys.executable} cannot import {error.name or 'a requirement'} ({cause}); "
        "activate the environment that has the requirements and ROS (see docs/install.md)"
    )


def _spin(name: str, signals: list[int]) -> None:
    if name not in NODES:
        raise UserError(f"there is no node {name!r}; name one of {', '.join(NODES)}")
    transport_note = tune_process()

    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    node_class = getattr(import_module(f"surgical_perception.ros.{name}"), NODES[name])
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        raise UserError(f"ROS cannot start: {cause}; check the --ros-args and ROS's variables") from error
    node = node_class(name)
    try:
        node.set_up()
        if transport_note:
            node.get_logger().warning(transport_note)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not signals and not node.stopping.is_set():
            executor.spin_once(timeout_sec=0.1)
    finally:
        node.stop()
        node.destroy_node()
        rclpy.shutdown()
    if node.failure:
        raise node.failure
