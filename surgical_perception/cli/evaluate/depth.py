"""`surgical-perception evaluate depth`."""

from dataclasses import astuple
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surgical_perception.cli.options import Backbone, Device, Weights


def depth(
    sources: Annotated[
        list[Path], Argument(help="Calibrated stereo folders, frames with depth, or 'rendered'.")
    ],
    picture: Annotated[Path | None, Option(help="Save image, estimate and reference of each source.")] = None,
    weights: Weights = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Score monocular depth after median scaling, up to 150 mm.

    Example: surgical-perception evaluate depth rendered my_stereo_pairs --picture depth.png
    """
    import numpy as np

    from surgical_perception.cli.display import print_table, track
    from surgical_perception.evaluation.depth import score_depth
    from surgical_perception.evaluation.reference_depth import frames_with_depth
    from surgical_perception.perception.mono_depth import MonoDepth
    from surgical_perception.sources.images import write_image

    model = MonoDepth(weights=weights, backbone=backbone, device=device)
    scores = [score_depth(lambda x: model(x).depth, track(frames_with_depth(s), s.name)) for s in sources]
    print_table(
        f"Trained on: {model.info.training_data}",
        ("source", "frames", "Abs Rel", "Sq Rel", "RMSE mm", "RMSE log", "δ<1.25", "coverage", "flat plane"),
        [
            (source.name, score.frames, *astuple(score.model), score.flat_plane.abs_rel)
            for source, score in zip(sources, scores, strict=True)
        ],
    )
    if picture:
        write_image(picture, np.vstack([score.picture for score in scores]))
