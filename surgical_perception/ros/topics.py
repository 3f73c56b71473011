"""The names of a camera's topics, and advice for when nothing comes on them."""

from dataclasses import dataclass
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image

from surgical_perception.errors import UserError
from surgical_perception.ros.parameters import STEREO_EYES, NodeParameters
from surgical_perception.sources.bag_topics import IMAGE_TYPES, is_output


@dataclass(frozen=True)
class EyeTopics:
    """Resolved names."""

    image_type: Any
    image: str
    info: str


def camera_topics(node: Node, settings: NodeParameters) -> list[EyeTopics]:
    """For each eye, left first."""
    # As in image_transport, /compressed follows a remapping of the base topic.
    image_type, suffix = (Image, "") if settings.transport == "raw" else (CompressedImage, "/compressed")
    resolve = node.resolve_topic_name
    eyes = [
        EyeTopics(image_type, resolve(f"{eye}image_raw") + suffix, resolve(f"{eye}camera_info"))
        for eye in ([f"{eye}/" for eye in STEREO_EYES] if settings.stereo else [""])
    ]
    if settings.stereo and eyes[0].image == eyes[1].image:
        raise UserError(f"both eyes are mapped to {eyes[0].image}; give each its own topic, or mode:=mono")
    return eyes


def explain_silence(node: Node, topic: str) -> str:
    """Lists the cameras on the network, which are the image topics other than these nodes' outputs."""
    publishers = {publisher.node_name for publisher in node.get_publishers_info_by_topic(topic)}
    if publishers == {"replay_node"}:
        return f"no frames on {topic} yet; replay_node renders or reads ahead before it plays"
    if publishers:
        return f"no frames on {topic}, though it has a publisher; check the camera, and any qos_overrides"
    transports = {
        name: IMAGE_TYPES[kind]
        for name, kinds in sorted(node.get_topic_names_and_types())
        for kind in kinds
        if kind in IMAGE_TYPES and not is_output(name) and node.count_publishers(name)
    }
    if not transports:
        return f"no frames on {topic}, and no image topic in sight; start the camera, or check ROS_DOMAIN_ID"
    offers = ", ".join(f"{name} ({_arguments_for(name, transports)})" for name in transports)
    return f"no frames on {topic}; image topics in sight, with their launch arguments: {offers}"


def _arguments_for(topic: str, transports: dict[str, str]) -> str:
    transport = transports[topic]
    base = topic.removesuffix("/compressed") if transport == "compressed" else topic
    camera, _, image = base.rpartition("/")
    rig = camera.rpartition("/")[0]
    pair = [f"{rig}/{eye}{topic.removeprefix(camera)}" for eye in STEREO_EYES]
    stereo = topic in pair and all(name in transports for name in pair)
    arguments = [f"camera:={(rig if stereo else camera) or '/'}", f"mode:={'stereo' if stereo else 'mono'}"]
    if image != "image_raw":
        arguments.append(f"image:={image}")
    if transport != "raw":
        arguments.append(f"transport:={transport}")
    return " ".join(arguments)
