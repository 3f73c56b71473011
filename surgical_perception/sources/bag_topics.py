"""What topics are called, in bags and on the network, and how a bag's camera is found among them."""

from collections.abc import Collection, Mapping
from pathlib import Path

from surgical_perception.errors import UserError

IMAGE, CAMERA_INFO = "sensor_msgs/msg/Image", "sensor_msgs/msg/CameraInfo"
POSE = "geometry_msgs/msg/PoseStamped"
IMAGE_TYPES = {IMAGE: "raw", "sensor_msgs/msg/CompressedImage": "compressed"}
TRUTH = "ground_truth"
TRUE_DEPTH, TRUE_CAMERA, TRUE_POSE = (f"{TRUTH}/{name}" for name in ("depth", "camera_info", "pose"))
WORLD_FRAME = "world"
_OUTPUT_FOLDERS = ("depth", "relative_depth", "features", TRUTH)
_FIRST_STAMP_NS = 10**9  # ROS takes a time of 0 to mean "not set"


def stamp_ns_at(time_s: float) -> int:
    return _FIRST_STAMP_NS + round(time_s * 1e9)


def is_output(topic: str) -> bool:
    return folder_of(topic).rpartition("/")[2] in _OUTPUT_FOLDERS or topic.endswith("/compressedDepth")


def is_rectified(topic: str) -> bool:
    """image_proc's rectified topics share their CameraInfo with the raw ones."""
    return "/image_rect" in topic


def folder_of(image_topic: str) -> str:
    """Where its camera_info is."""
    return image_topic.removesuffix("/compressed").rpartition("/")[0]


def find_camera(bag: Path, types: Mapping[str, str], choice: str) -> tuple[str, ...]:
    """An image topic for each eye. A `choice` is a topic, a namespace, or LEFT,RIGHT."""
    images = sorted(topic for topic, kind in types.items() if kind in IMAGE_TYPES)
    named = tuple(choice.split(","))
    if len(set(named)) == len(named) <= 2 and set(named) <= set(images):
        return named
    inputs = [topic for topic in images if not is_output(topic)]
    if not inputs:
        raise UserError(f"the bag {bag} has no camera images; its topics are {', '.join(types) or 'none'}")
    cameras = _cameras(
        [topic for topic in inputs if topic.startswith(f"{choice.rstrip('/')}/") or not choice]
    )
    if len(cameras) == 1:
        return cameras[0]
    offers = " or ".join(f"{bag}:{','.join(eyes)}" for eyes in cameras or _cameras(inputs))
    cause = "several cameras" if cameras else f"no camera at {choice}"
    raise UserError(f"the bag {bag} has {cause}; give {offers}")


def _cameras(topics: Collection[str]) -> list[tuple[str, ...]]:
    # A compressed copy of a raw topic is the same camera.
    distinct = [t for t in topics if not (t.endswith("/compressed") and t.rpartition("/")[0] in topics)]
    partners = {topic: "right".join(topic.rsplit("left", 1)) for topic in distinct if "left" in topic}
    pairs = {left: right for left, right in partners.items() if right in distinct}
    return [(t, pairs[t]) if t in pairs else (t,) for t in distinct if t not in pairs.values()]
