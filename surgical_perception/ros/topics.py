"""The names of a camera's topics: where they are expected, where they are found, and advice if nowhere."""

import re
from dataclasses import dataclass
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image

from surgical_perception.errors import UserError
from surgical_perception.messages import topic_names
from surgical_perception.messages.eye_names import names_an_eye
from surgical_perception.ros.parameters import STEREO_EYES, NodeParameters

_COMPRESSED = "/compressed"


@dataclass(frozen=True)
class EyeTopics:
    """Resolved names."""

    image_type: Any
    image: str
    info: str


def camera_topics(node: Node, settings: NodeParameters) -> list[EyeTopics]:
    """Where each eye's are expected, left first."""
    image_type, suffix = (Image, "") if settings.transport == "raw" else (CompressedImage, _COMPRESSED)
    resolve = node.resolve_topic_name
    eyes = [
        EyeTopics(image_type, resolve(f"{eye}image_raw") + suffix, resolve(f"{eye}camera_info"))
        for eye in _eye_folders(settings)
    ]
    if settings.stereo and eyes[0].image == eyes[1].image:
        raise UserError(f"both eyes are mapped to {eyes[0].image}; give each its own topic, or mode:=mono")
    return eyes


def locate_camera(node: Node, settings: NodeParameters, current: list[EyeTopics]) -> list[EyeTopics]:
    """The expected topics or, while nothing publishes those, the only such camera in the node's namespace.

    In stereo mode that may be one topic, whose images hold both eyes.
    """
    expected = camera_topics(node, settings)
    images = [eye.image for eye in expected]
    if not any(map(node.count_publishers, images)):
        in_use = [eye.image for eye in current]
        is_live = any(map(node.count_publishers, in_use))
        images = in_use if is_live else _only_camera(node, settings, expected[0].image) or in_use
    located = []
    for image, eye, folder in zip(images, expected, _eye_folders(settings), strict=False):
        own = f"{folder if len(images) == len(expected) else ''}camera_info"
        info = node.resolve_topic_name(own)
        if info == node.resolve_topic_name(own, only_expand=True):  # The user has not remapped it.
            places = [*topic_names.info_topics(image), info]
            known = next((old.info for old in current if old.image == image), places[0])
            info = next(filter(node.count_publishers, places), known)
        located.append(EyeTopics(eye.image_type, image, info))
    return located


def explain_silence(node: Node, topic: str) -> str:
    """Lists the cameras on the network, which are the image topics other than these nodes' outputs."""
    publishers = publishers_of(node, topic)
    if publishers == {"replay_node"}:
        return f"no frames on {topic} yet; replay_node renders or reads ahead before it plays"
    if publishers:
        return f"no frames on {topic}, though it has a publisher; check the camera, and any qos_overrides"
    topics = _camera_topics_in_sight(node)
    if not topics:
        return f"no frames on {topic}, and no image topic in sight; start the camera, or check ROS_DOMAIN_ID"
    # Raw and compressed apart, so that neither hides the other.
    kinds = ([name for name in topics if name.endswith(_COMPRESSED) == which] for which in (False, True))
    cameras = (camera for names in kinds for camera in topic_names.cameras_among(names))
    offers = ", ".join(f"{' and '.join(camera)} ({_arguments_for(camera)})" for camera in cameras)
    return f"no frames on {topic}; image topics in sight, with their launch arguments: {offers}"


def publishers_of(node: Node, topic: str) -> set[str]:
    return {publisher.node_name for publisher in node.get_publishers_info_by_topic(topic)}


def _eye_folders(settings: NodeParameters) -> list[str]:
    return [f"{eye}/" for eye in STEREO_EYES] if settings.stereo else [""]


def _camera_topics_in_sight(node: Node) -> list[str]:
    return [
        name
        for name, kinds in sorted(node.get_topic_names_and_types())
        if any(topic_names.is_camera(name, kind) for kind in kinds) and node.count_publishers(name)
    ]


def _only_camera(node: Node, settings: NodeParameters, expected: str) -> list[str] | None:
    namespace = node.get_namespace().rstrip("/") + "/"
    ending = expected.removeprefix(topic_names.folder_of(expected))
    inside = [name for name in _camera_topics_in_sight(node) if name.startswith(namespace)]
    cameras = topic_names.cameras_among([name for name in inside if name.endswith(ending)])
    pairs = [camera for camera in cameras if len(camera) == 2]
    # One eye of a rig is not taken alone: the other may not have been discovered yet.
    whole = [camera for camera in cameras if not names_an_eye(camera[0].removeprefix(namespace))]
    candidates = (pairs or whole) if settings.stereo else whole
    return list(candidates[0]) if len(candidates) == 1 and expected.startswith(namespace) else None


def _arguments_for(camera: tuple[str, ...]) -> str:
    base = camera[0].removesuffix(_COMPRESSED)
    namespace, _, image = base.rpartition("/")
    if len(camera) == 2:
        namespace = re.split(r"/[^/]*left", base, maxsplit=1, flags=re.IGNORECASE)[0]
    if len(camera) == 2 and names_an_eye(image):
        remaps = zip(STEREO_EYES, camera, strict=True)
        return "ros2 run, with " + " ".join(
            f"-r {eye}/image_raw:={topic.removesuffix(_COMPRESSED)}" for eye, topic in remaps
        )
    arguments = [f"camera:={namespace or '/'}", f"mode:={'stereo' if len(camera) == 2 else 'mono'}"]
    if image != "image_raw":
        arguments.append(f"image:={image}")
    if base != camera[0]:
        arguments.append("transport:=compressed")
    return " ".join(arguments)
