"""What topics are called, in bags and on the network, and how a bag's camera is found among them."""

from collections.abc import Collection, Mapping
from pathlib import Path

from surgical_perception.errors import UserError
from surgical_perception.messages.eye_names import eye_pairs, names_an_eye

IMAGE, CAMERA_INFO = "sensor_msgs/msg/Image", "sensor_msgs/msg/CameraInfo"
POSE = "geometry_msgs/msg/PoseStamped"
IMAGE_TYPES = {IMAGE: "raw", "sensor_msgs/msg/CompressedImage": "compressed"}
TRUTH = "ground_truth"
TRUE_DEPTH, TRUE_CAMERA, TRUE_POSE = (f"{TRUTH}/{name}" for name in ("depth", "camera_info", "pose"))
IGNORE_MASK = "ignore_mask"
WORLD_FRAME = "world"
_OUTPUT_FOLDERS = ("depth", "relative_depth", "features", "instruments", "anchors", TRUTH)
_FIRST_STAMP_NS = 10**9  # ROS takes a time of 0 to mean "not set"


def stamp_ns_at(time_s: float) -> int:
    return _FIRST_STAMP_NS + round(time_s * 1e9)


def is_output(topic: str) -> bool:
    return folder_of(topic).rpartition("/")[2] in _OUTPUT_FOLDERS


def is_camera(topic: str, kind: str) -> bool:
    """Whether it has a camera's images, in a form that can be read."""
    return (
        kind in IMAGE_TYPES
        and not is_output(topic)
        and not topic.endswith(("/compressedDepth", "/zstd", f"/{IGNORE_MASK}"))
    )


def is_rectified(topic: str) -> bool:
    """image_proc's rectified topics share their CameraInfo with the raw ones."""
    return "/image_rect" in topic


def folder_of(image_topic: str) -> str:
    return image_topic.removesuffix("/compressed").rpartition("/")[0]


def info_topics(image_topic: str) -> list[str]:
    """Where its CameraInfo may lie: beside it or, if a remapping left the image behind, further up."""
    folders = [folder_of(image_topic)]
    while names_an_eye(above := folders[-1].rpartition("/")[0]):
        folders.append(above)
    return [f"{folder}/camera_info" for folder in folders]


def find_camera(bag: Path, types: Mapping[str, str], choice: str) -> tuple[str, ...]:
    """An image topic for each eye. A `choice` is a topic, a namespace, or LEFT,RIGHT."""
    images = sorted(topic for topic, kind in types.items() if kind in IMAGE_TYPES)
    named = tuple(choice.split(","))
    if len(set(named)) == len(named) <= 2 and set(named) <= set(images):
        return named
    inputs = [topic for topic in images if is_camera(topic, types[topic])]
    if not inputs:
        raise UserError(f"the bag {bag} has no camera images; its topics are {', '.join(types) or 'none'}")
    cameras = cameras_among(
        [topic for topic in inputs if topic.startswith(f"{choice.rstrip('/')}/") or not choice]
    )
    if len(cameras) == 1:
        return cameras[0]
    offers = " or ".join(f"{bag}:{','.join(eyes)}" for eyes in cameras or cameras_among(inputs))
    cause = "several cameras" if cameras else f"no camera at {choice}"
    raise UserError(f"the bag {bag} has {cause}; give {offers}")


def cameras_among(topics: Collection[str]) -> list[tuple[str, ...]]:
    """An image topic for each eye of each camera."""
    # A compressed copy of a raw topic is the same camera.
    distinct = [t for t in topics if not (t.endswith("/compressed") and t.rpartition("/")[0] in topics)]
    pairs = eye_pairs(distinct)
    return [(t, pairs[t]) if t in pairs else (t,) for t in distinct if t not in pairs.values()]
