"""replay_node and perception_node on one source, until enough depth has come."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sensor_msgs.msg import Image, PointCloud2

from surgical_perception.ros.outputs import FEATURE_PREVIEW, INSTRUMENTS, MATCHES, METRIC, RELATIVE
from surgical_perception.ros.parameters import Value
from surgical_perception.ros.processes import node_command
from surgical_perception.ros.watching import Stream, watching
from surgical_perception.sources.image_decoding import depth_from_message, rgb_from_message


@dataclass(frozen=True)
class DemoResult:
    depth_stream: Stream
    feature_stream: Stream
    image: NDArray[np.uint8]
    depth: NDArray[np.float32]
    tracks: NDArray[np.uint8]  # drawn on their image
    instruments: NDArray[np.bool_] | None


def run_demo(
    parameters: Mapping[str, Mapping[str, Value]], frames: int, on_progress: Callable[[int], None]
) -> DemoResult:
    """`parameters` are by node. Ends after `frames` depth images, which must be two or more."""
    nodes = {
        **parameters,
        "replay_node": {**parameters["replay_node"], "wait_for": "perception_node"},
    }
    with watching() as watcher:
        for name, values in nodes.items():
            watcher.start(node_command(name, watcher.get_namespace(), values))
        depth, color = (watcher.measure(Image, METRIC + name, RELATIVE + name) for name in ("image", "color"))
        features = watcher.measure(PointCloud2, MATCHES)
        tracks = watcher.measure(Image, FEATURE_PREVIEW)

        instruments = watcher.measure(Image, INSTRUMENTS, is_optional=True)

        def is_done() -> bool:
            on_progress(len(depth.arrivals_s))
            enough = len(depth.arrivals_s) >= frames and len(features.arrivals_s) >= 2
            return enough and tracks.latest and color.latest and color.latest.header == depth.latest.header

        watcher.spin_until(is_done)
    image, drawn = rgb_from_message(color.latest), rgb_from_message(tracks.latest)
    mask = rgb_from_message(instruments.latest)[..., 0] > 0 if instruments.latest else None
    return DemoResult(depth, features, image, depth_from_message(depth.latest), drawn, mask)
