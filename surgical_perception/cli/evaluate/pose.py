"""`surgical-perception evaluate pose`."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import (
    Backbone,
    Device,
    InstrumentMasks,
    InstrumentStills,
    Json,
    Weights,
    with_camera_options,
)
from surgical_perception.errors import UserError

if TYPE_CHECKING:
    from collections.abc import Iterable

    from surgical_perception.evaluation.trajectories import PoseScore
    from surgical_perception.sources import Frame


@with_camera_options
def pose(
    camera_options: dict[str, Any],
    sources: Annotated[
        list[str], Argument(help="Stereo sources with true poses, such as SCARED's or rendered:breathing.")
    ],
    still: Annotated[bool, Option("--still", help="The camera stood still, so any motion is false.")] = False,
    tilt: Annotated[bool, Option("--tilt", help="Tilt each first pair by 4 degrees in 40 frames.")] = False,
    stills: InstrumentStills = None,
    masks: InstrumentMasks = None,
    cover: Annotated[int, bounded(1, 90, "The percentage of a tilted pair that an instrument hides.")] = 33,
    orb_slam: Annotated[bool, Option("--orb-slam", help="Also run ORB-SLAM3 on our depth.")] = False,
    json: Json = None,
    weights: Weights = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Score the camera's pose against true poses, with evo.

    Example: surgical-perception evaluate pose SCARED/dataset_1/keyframe_1 --orb-slam
    """
    from surgical_perception.cli.evaluate.results import ResultFiles

    files = ResultFiles(json, None)
    if still and tilt:
        raise UserError("a camera cannot both stand still and tilt; give --still or --tilt")
    if (stills or masks) and not tilt:
        raise UserError("an instrument is only pasted on a tilted pair; give --tilt too")
    for package in ("evo", *["pyorbslam3"] * orb_slam):
        if not find_spec(package):
            raise UserError(f"this needs {package}; run: pip install {package}")

    import numpy as np

    from surgical_perception import Pipeline
    from surgical_perception.cli.display import print_means, with_progress
    from surgical_perception.cli.evaluate.tracks import chosen_instruments
    from surgical_perception.evaluation.pose import score_sequence
    from surgical_perception.evaluation.tilted_pair import tilted_pair
    from surgical_perception.sources import open_source

    opened = {name: open_source(name, stereo=True, **camera_options) for name in sources}
    for name, source in opened.items():
        rig = source.require_rig()
        if source.first.pose is None and not (still or tilt):
            raise UserError(f"{name} has no true poses; give --still if its camera stood still, or --tilt")
    outputs = ["pose", *["depth", "instruments"] * orb_slam]
    pipeline = Pipeline(rig, outputs, device, matcher_weights=weights, backbone=backbone)
    scores: dict[tuple[str, str], list[PoseScore]] = {}
    for (name, source), instrument in zip(
        opened.items(), chosen_instruments(stills, masks, len(opened)), strict=True
    ):
        frames: Iterable[Frame] = tilted_pair(source.first, instrument, cover / 100) if tilt else source
        if still:
            frames = (replace(frame, pose=np.eye(4)) for frame in frames)
        label = Path(name).name if sum(Path(x).name == Path(name).name for x in opened) == 1 else name
        frames = with_progress(frames, label, None if tilt else source.frame_count)
        for method, score in score_sequence(pipeline, frames, source.rate_hz, orb_slam).items():
            scores[label, method] = [score]
    files.save(print_means("The camera's pose", ("source", "method"), scores), [])
