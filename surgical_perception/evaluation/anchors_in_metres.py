"""Scores anchors' metres against the true paths of a rendered operation's tissue."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from surgical_perception.evaluation.anchors import anchor_grid
from surgical_perception.perception.pipeline import Pipeline
from surgical_perception.sources.frame import Frame
from surgical_perception.sources.rendered_operation import RenderedOperation

_DISTANCES_MM = (18, 22)


@dataclass(frozen=True)
class MetresScore:
    """Over the anchors that were called visible, in every frame after the first."""

    median_mm: float
    ninth_decile_mm: float
    distance_percent: float  # the median error of distances that are truly about 20 mm
    ninth_decile_percent: float
    called_visible: float  # of those in sight
    hidden_median_mm: float  # of those in the image that were not called visible


def score_metres(pipeline: Pipeline, scene: RenderedOperation, frames: Iterable[Frame]) -> MetresScore:
    """A grid of anchors is set on the first of the scene's `frames`, where its tissue shows."""
    pipeline.calibration = scene.rig
    pipeline.remove_anchors()
    pipeline.reset()
    pixels = anchor_grid((scene.rig.height, scene.rig.width))
    pixels = pixels[scene.locate(0, scene.pin(0, pixels)).visible]
    pins, pairs = scene.pin(0, pixels), np.array(list(combinations(range(len(pixels)), 2))).T
    seen_mm, hidden_mm, distance_shares, called = [], [], [], []
    for index, frame in enumerate(frames):
        anchors = pipeline(frame.image, frame.right).anchors
        if index == 0:
            pipeline.add_anchors(pixels)
            continue
        truth = scene.locate(index, pins)
        errors_mm = 1000 * np.linalg.norm(anchors.xyz - truth.xyz, axis=1)
        in_image = ((truth.pixels > 0) & (truth.pixels < frame.image.shape[1::-1])).all(1)
        seen_mm += list(errors_mm[anchors.visible])
        hidden_mm += list(errors_mm[~anchors.visible & in_image])
        called += list(anchors.visible[truth.visible])
        ours, true = (
            1000 * np.linalg.norm(xyz[pairs[0]] - xyz[pairs[1]], axis=1) for xyz in (anchors.xyz, truth.xyz)
        )
        counts = anchors.visible[pairs].all(0) & (true > _DISTANCES_MM[0]) & (true < _DISTANCES_MM[1])
        distance_shares += list(100 * np.abs(ours / true - 1)[counts])
    return MetresScore(
        *_deciles(seen_mm), *_deciles(distance_shares), float(np.mean(called)), _deciles(hidden_mm)[0]
    )


def _deciles(errors: list[float]) -> tuple[float, float]:
    """The fifth and the ninth. An anchor without metres counts as far off."""
    if not errors:
        return np.nan, np.nan
    median, ninth = np.percentile(np.nan_to_num(errors, nan=np.inf), (50, 90), method="nearest").tolist()
    return median, ninth
