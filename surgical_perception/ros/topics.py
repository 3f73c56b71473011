"""The names of a camera's topics, and advice for when nothing comes on them."""

from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image

_IMAGE_TYPES = {"sensor_msgs/msg/Image": "raw", "sensor_msgs/msg/CompressedImage": "compressed"}
_OUTPUT_FOLDERS = ("depth", "relative_depth", "features")


def camera_topics(node: Node, eye: str, transport: str) -> tuple[Any, str, str]:
    """The image's message type and the resolved names of the image and CameraInfo topics."""
    # As in image_transport, /compressed follows a remapping of the base topic.
    image, info = (node.resolve_topic_name(eye + name) for name in ("image_raw", "camera_info"))
    return (Image, image, info) if transport == "raw" else (CompressedImage, f"{image}/compressed", info)


def explain_silence(node: Node, topic: str) -> str:
    """Lists the cameras on the network, which are the image topics other than these nodes' outputs."""
    if node.count_publishers(topic):
        return f"no frames on {topic}, though it has a publisher; check the camera, and any qos_overrides"
    offers = [
        f"{name} ({_arguments_for(name, _IMAGE_TYPES[kind])})"
        for name, kinds in sorted(node.get_topic_names_and_types())
        for kind in kinds
        if kind in _IMAGE_TYPES and name.split("/")[-2] not in _OUTPUT_FOLDERS and node.count_publishers(name)
    ]
    if not offers:
        return f"no frames on {topic}, and no image topic in sight; start the camera, or check ROS_DOMAIN_ID"
    return f"no frames on {topic}; image topics in sight, with their launch arguments: {', '.join(offers)}"


def _arguments_for(topic: str, transport: str) -> str:
    base = topic.removesuffix("/compressed") if transport == "compressed" else topic
    camera, _, image = base.rpartition("/")
    arguments = [f"camera:={camera or '/'}", "mode:=mono"]
    if image != "image_raw":
        arguments.append(f"image:={image}")
    if transport != "raw":
        arguments.append(f"transport:={transport}")
    return " ".join(arguments)
