"""`surgical-perception evaluate matcher`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import Device, Weights
from surgical_perception.errors import UserError

_STILLS = 16


def matcher(
    stills: Annotated[list[Path] | None, Option(help="A folder of images to warp. May be repeated.")] = None,
    clip: Annotated[list[Path] | None, Option(help="A video to match in. May be repeated.")] = None,
    warps: Annotated[int, bounded(1, 64, f"Warps of each of {_STILLS} stills.")] = 4,
    stretches: Annotated[int, bounded(1, 10_000, "Stretches of each clip, 200 frames apart.")] = 3,
    peers: Annotated[bool, Option(help="Run OpenCV's SIFT, ORB, DIS and KLT too.")] = True,
    weights: Weights = None,
    device: Device = "auto",
) -> None:
    """Score matches on warped stills, and on real video.

    Example: surgical-perception evaluate matcher --stills unseen_images --clip operation.mp4
    """
    import numpy as np

    from surgical_perception import Matcher
    from surgical_perception.cli.display import print_means, print_table, with_progress
    from surgical_perception.evaluation import clips, homography
    from surgical_perception.evaluation.match_peers import PEERS, Match
    from surgical_perception.training.stills import read_stills

    if not stills and not clip:
        raise UserError("there is nothing to score on; give --stills FOLDER, --clip VIDEO or both")
    rivals: dict[str, Match] = {"ours": Matcher(weights=weights, device=device), **(PEERS if peers else {})}

    if stills:
        images = list(read_stills(stills))
        images = [images[i] for i in np.unique(np.linspace(0, len(images) - 1, _STILLS).astype(int))]
        scores = {}
        for condition in with_progress(homography.CONDITIONS, "warped stills"):
            pairs = list(homography.warped_pairs(images, condition, warps))
            for name, match in rivals.items():
                scores[condition, name] = homography.score_homographies([(p, match(p.a, p.b)) for p in pairs])
        title = f"{len(images)} stills, {warps} warps each"
        print_means(title, ("condition", "method"), {key: [score] for key, score in scores.items()})
        means = [(n, np.mean([scores[c, n].ransac_auc_5px for c in homography.IN_THE_MEAN])) for n in rivals]
        print_table(f"Over {', '.join(homography.IN_THE_MEAN)}", ("method", "mean AUC"), means)

    if not clip:
        return
    gaps: dict[tuple[object, ...], list[clips.GapScore]] = {}
    for path in with_progress(clip, "clips"):
        for frames in clips.stretches_of(path, stretches):
            for gap in clips.GAPS:
                for name, match in rivals.items():
                    gaps.setdefault((gap, name), []).append(clips.score_gap(match, frames, gap))
    print_means("Matches in the clips", ("gap", "method"), gaps)
