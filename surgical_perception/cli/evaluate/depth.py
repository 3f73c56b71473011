"""`surgical-perception evaluate depth`."""

from dataclasses import asdict, astuple
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from surgical_perception.cli.options import (
    Backbone,
    Device,
    Json,
    Scared,
    Splits,
    Weights,
    with_camera_options,
)
from surgical_perception.errors import UserError

_HEADER = (
    "source",
    "frames",
    "Abs Rel",
    "Sq Rel",
    "RMSE mm",
    "RMSE log",
    "δ<1.25",
    "coverage",
    "unscaled",
    "flat plane",
    "shape",
)


@with_camera_options
def depth(
    camera_options: dict[str, Any],
    sources: Annotated[
        list[Path] | None, Argument(help="Sources with true depth or calibrated stereo.")
    ] = None,
    scared: Scared = None,
    splits: Splits = None,
    hamlyn: Annotated[Path | None, Option(help="The folder of Hamlyn's rectifiedNN folders.")] = None,
    json: Json = None,
    picture: Annotated[Path | None, Option(help="Save each source's worst frame, with its error.")] = None,
    weights: Weights = None,
    mono_px: Annotated[int | None, Option(help="The side of the network's input.")] = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Score monocular depth by the paper's protocol: median scaling, up to 150 mm.

    Example: surgical-perception evaluate depth --scared SCARED --splits splits/endovis --json scores.json
    """
    from surgical_perception.cli.evaluate.results import ResultFiles

    files = ResultFiles(json, picture)

    from surgical_perception.cli.display import print_table, with_progress
    from surgical_perception.evaluation import data_sets
    from surgical_perception.evaluation.depth import score_depth
    from surgical_perception.evaluation.reference_depth import frames_with_depth
    from surgical_perception.perception.mono_depth import MonoDepth

    groups = {str(path): {path: frames_with_depth(path, **camera_options)} for path in sources or ()}
    if scared:
        split = data_sets.scared_split(scared, splits, "test")
        groups["SCARED"] = {folder: data_sets.scared_frames(folder, split[folder]) for folder in split}
    if hamlyn:
        groups["Hamlyn"] = {
            folder: data_sets.hamlyn_frames(folder) for folder in data_sets.hamlyn_sequences(hamlyn)
        }
    if not groups:
        raise UserError("there is nothing to score on; give a source, --scared FOLDER or --hamlyn FOLDER")

    model = MonoDepth(weights=weights, backbone=backbone, device=device, mono_px=mono_px)
    scores = {}
    left_out: list[str] = []
    for name, group in groups.items():
        seen = [path for path in group if data_sets.sequence_name(path) in model.info.sequences]
        left_out += map(data_sets.sequence_name, seen)
        if unseen := [frames for path, frames in group.items() if path not in seen]:
            scores[name] = score_depth(model.alone, with_progress(chain(*unseen), Path(name).name))
    if not scores:
        raise UserError(f"the weights were trained on {', '.join(left_out)}; score on other sequences")

    rows: list[tuple[object, ...]] = []
    for name, score in scores.items():
        rows.append(
            (
                Path(name).name,
                score.frames,
                *astuple(score.model),
                score.unscaled.abs_rel,
                score.flat_plane.abs_rel,
                score.shape,
            )
        )
        rows += [
            (f"  published: {method}", "", *figures)
            for method, figures in data_sets.PUBLISHED.get(name, {}).items()
        ]
    if left_out:
        print(f"Left out, since the weights were trained on them: {', '.join(left_out)}")
    print_table(f"Trained on: {model.info.training_data}", _HEADER, rows)
    parts = ("model", "unscaled", "flat_plane")
    results = {
        n: {"frames": s.frames, "shape": s.shape, **{p: asdict(getattr(s, p)) for p in parts}}
        for n, s in scores.items()
    }
    files.save(
        {"weights": asdict(model.info), "left_out": left_out, "scores": results},
        (score.picture for score in scores.values()),
    )
