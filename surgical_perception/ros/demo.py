"""replay_node and perception_node on one source, with an outline of anchors, until enough depth has come."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sensor_msgs.msg import Image, PointCloud2

from surgical_perception.pictures import ring
from surgical_perception.ros.anchor_outputs import ANCHOR_ROW, POINTS, PREVIEW
from surgical_perception.ros.outputs import FEATURE_PREVIEW, INSTRUMENTS, MATCHES, METRIC, RELATIVE
from surgical_perception.ros.parameters import Value
from surgical_perception.ros.processes import node_command
from surgical_perception.ros.watching import Stream, watching
from surgical_perception.sources.image_decoding import depth_from_message, rgb_from_message

_RING_POINTS, _SHOWN_VISIBLE = 48, 0.75


@dataclass(frozen=True)
class DemoResult:
    depth_stream: Stream
    feature_stream: Stream
    image: NDArray[np.uint8]  # with the outline of anchors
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
        depth = watcher.measure(Image, METRIC + "image", RELATIVE + "image")
        features = watcher.measure(PointCloud2, MATCHES)
        tracks = watcher.measure(Image, FEATURE_PREVIEW)
        anchors, marked = watcher.measure(PointCloud2, POINTS), watcher.measure(Image, PREVIEW)
        instruments = watcher.measure(Image, INSTRUMENTS, is_optional=True)

        watcher.spin_until(lambda: marked.latest)
        watcher.pin_outline(ring(marked.latest.width, marked.latest.height, _RING_POINTS))
        best, shown = math.inf, None

        def is_done() -> bool:
            nonlocal best, shown
            on_progress(len(depth.arrivals_s))
            latest = [stream.latest for stream in (anchors, marked, depth, tracks)]
            latest += [instruments.latest] if instruments.latest else []
            is_whole = all(latest) and all(message.header == anchors.latest.header for message in latest)
            if is_whole and (miss := _miss(anchors.latest)) <= best:
                best, shown = miss, latest[1:]
            return bool(shown) and len(depth.arrivals_s) >= frames and len(features.arrivals_s) >= 2

        watcher.spin_until(is_done)
    assert shown
    image, depth_image, drawn, *masks = shown
    mask = rgb_from_message(masks[0])[..., 0] > 0 if masks else None
    return DemoResult(
        depth,
        features,
        rgb_from_message(image),
        depth_from_message(depth_image),
        rgb_from_message(drawn),
        mask,
    )


def _miss(anchors: PointCloud2) -> float:
    """How unlike the frame is to one in which an instrument hides a part of the outline."""
    visible = np.frombuffer(anchors.data, ANCHOR_ROW)["visible"]
    return abs(visible.mean() - _SHOWN_VISIBLE) if len(visible) else math.inf
