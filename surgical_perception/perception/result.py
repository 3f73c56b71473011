"""What a pipeline can be asked for, and what it gives."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from surgical_perception.errors import UserError
from surgical_perception.perception.anchors.result import Anchors
from surgical_perception.perception.checks.verdict import Check
from surgical_perception.perception.track_table import Tracks

# Each output, and the fields of the result that it fills.
OUTPUTS = {
    "depth": ("depth", "confidence"),
    "tracks": ("tracks",),
    "instruments": ("instruments",),
    "anchors": ("anchors",),
    "pose": ("pose",),
    "disparity": ("disparity",),
    "mono_depth": ("mono_depth",),
}
Map = np.ndarray | Any  # None unless it was wanted, which a caller knows and need not check


@dataclass(frozen=True, eq=False)
class Result:
    """A field that no output needs is None. Arrays are at the input's size, in the rectified left view."""

    image: np.ndarray  # The input array itself if it needs no rectifying.
    check: Check
    is_metric: bool
    depth: Map = None  # float32 along z, NaN where unknown. Metres only if `is_metric`.
    confidence: Map = None  # With a rig: the chance of being within 1 px at the working size.
    disparity: Map = None  # With a rig: left x less right x.
    mono_depth: Map = None  # The monocular model's depth, also with a rig.
    instruments: Map = None  # bool
    tracks: Tracks | None = None
    anchors: Anchors | Any = None
    pose: Map = None  # 4x4: the rectified left camera in the first view's frame, in metres. None when lost.
    pose_covariance: Map = None  # 6x6: of its position, and of turns about that frame's axes
    pose_problem: str | None = None  # Why there is no pose.


def fields_of(outputs: Collection[str]) -> set[str]:
    if unknown := [name for name in outputs if name not in OUTPUTS]:
        raise UserError(f"there is no output {unknown[0]!r}; choose from {', '.join(OUTPUTS)}")
    return {"image", *(field for name in outputs for field in OUTPUTS[name])}


def withhold(maps: dict[str, np.ndarray], check: Check) -> None:
    """Blanks, in place, what the verdict does not allow."""
    unknown = {} if check.allows_metres else {"depth": np.nan}
    unknown |= {} if check.allows_disparity else {"disparity": np.nan, "confidence": 0}
    for name in unknown.keys() & maps.keys():
        maps[name][:] = unknown[name]
