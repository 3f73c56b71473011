"""`surgical-perception evaluate stereo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import Backbone, Device, DeviceWorkingPx, Json, Weights


def stereo(
    sources: Annotated[
        list[Path], Argument(help="SCARED, SERV-CT, any calibrated stereo source, or 'rendered'.")
    ],
    scenes: Annotated[int, bounded(1, 1000, "How many scenes 'rendered' stands for.")] = 16,
    thin: Annotated[bool, Option(help="Also draw threads and a needle in front of each pair.")] = False,
    json: Json = None,
    picture: Annotated[Path | None, Option(help="Save each source's first depths, and our error.")] = None,
    working_px: DeviceWorkingPx = None,
    weights: Weights = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Score stereo depth beside OpenCV's SGBM and DIS; where there is truth, also misaligned and noisy.

    Example: surgical-perception evaluate stereo SCARED SERV-CT --picture stereo.png
    """
    from surgical_perception.cli.evaluate.results import ResultFiles

    files = ResultFiles(json, picture)

    from surgical_perception import StereoDepth
    from surgical_perception.cli.display import print_means, with_progress
    from surgical_perception.evaluation import stereo
    from surgical_perception.evaluation.stereo_cases import stereo_cases
    from surgical_perception.evaluation.thin_things import ThinScore, score_thin_things

    model, pictures = None, {}
    scores: dict[tuple[object, ...], list[stereo.StereoScore]] = {}
    thin_scores: dict[tuple[object, ...], list[ThinScore]] = {}
    for path in sources:
        label = path.name if sum(other.name == path.name for other in sources) == 1 else str(path)
        for index, case in enumerate(with_progress(stereo_cases(path, scenes), label)):
            model = model or StereoDepth(
                case.rig,
                weights=weights,
                backbone=backbone,
                device=device,
                working_px=working_px,
            )
            for condition in stereo.CONDITIONS[: 1 if case.truth is None else None]:
                pair = stereo.under(condition, case.left, case.right, index)
                found = stereo.disparities(model, case.rig, *pair)
                scored = stereo.score_pair(case.rig, case.left, case.right, case.truth, found)
                for name, score in scored.items():
                    scores.setdefault((label, condition, name), []).append(score)
                if path not in pictures:
                    pictures[path] = stereo.picture(case.rig, case.left, case.truth, found)
            if thin:
                for name, on_it in score_thin_things(model, case.rig, case.left, case.right, index).items():
                    thin_scores.setdefault((label, name), []).append(on_it)
    if thin_scores:
        print_means("Thin things, 25 mm in front", ("source", "thing"), thin_scores)
    means = print_means("Stereo depth", ("source", "condition", "method"), scores)
    files.save(means, pictures.values())
