"""Prints how far the camera is from where it began, by perception_node's odometry. See docs/slam.md.

python examples/camera_motion.py --ros-args -r __ns:=/endoscope
"""

import math
import signal

import rclpy
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions


def describe(message: Odometry) -> str:
    """Nothing comes for a frame whose pose is unknown, so check the stamp before you act on the last one."""
    at, turn = message.pose.pose.position, message.pose.pose.orientation
    degrees = math.degrees(2 * math.atan2(math.hypot(turn.x, turn.y, turn.z), abs(turn.w)))
    variance = sum(message.pose.covariance[7 * axis] for axis in range(3))  # the diagonal of a 6x6 matrix
    return (
        f"{1000 * math.hypot(at.x, at.y, at.z):.2f} +- {1000 * math.sqrt(variance):.2f} mm and "
        f"{degrees:.2f} degrees from {message.header.frame_id}"
    )


if __name__ == "__main__":
    # rclpy's own handlers can end the context in the middle of a spin, which then raises.
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = Node("camera_motion")
    node.create_subscription(Odometry, "odometry", lambda x: node.get_logger().info(describe(x)), 10)
    while not signals:
        rclpy.spin_once(node, timeout_sec=0.1)
