"""`surgical-perception evaluate anchors`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Option

from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import Backbone, Device, InstrumentMasks, InstrumentStills, Weights
from surgical_perception.errors import UserError

_RETURN_S = 5


def anchors(
    tissue: Annotated[Path | None, Option(help="A folder of stills to warp.")] = None,
    stills: InstrumentStills = None,
    masks: InstrumentMasks = None,
    videos: Annotated[int, bounded(1, 1000, "How many to make of --tissue, of 150 frames each.")] = 2,
    clip: Annotated[
        list[Path] | None, Option(help="A video to follow there and back. May be repeated.")
    ] = None,
    scene: Annotated[
        list[str] | None, Option(help="Score metres on this, such as rendered:breathing:7. May be repeated.")
    ] = None,
    peers: Annotated[bool, Option(help="Run OpenCV's KLT and DIS too.")] = True,
    weights: Weights = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Score 64 anchors against a known warp with an instrument and a blackout, on real clips, and in metres.

    Example: surgical-perception evaluate anchors --tissue stills --clip operation.mp4
    """
    if not (tissue or clip or scene):
        raise UserError("there is nothing to score on; give --tissue, --clip or --scene")

    from surgical_perception import Pipeline
    from surgical_perception.cli.display import print_means, with_progress
    from surgical_perception.cli.evaluate.tracks import warped_videos
    from surgical_perception.evaluation import anchors as scoring
    from surgical_perception.evaluation.anchors_in_metres import score_metres
    from surgical_perception.sources import open_source
    from surgical_perception.sources.rendered_operation import RenderedOperation

    scenes = {name: RenderedOperation.named(name, stereo=True) for name in scene or []}
    pipeline = Pipeline(None, ["anchors"], device, matcher_weights=weights, backbone=backbone)
    followers = {"ours": scoring.our_follower(pipeline)}
    followers |= {"KLT": scoring.klt_follower, "DIS": scoring.dis_follower} if peers else {}
    if tissue:
        made = warped_videos(tissue, stills, masks, videos)
        scores = {
            (name,): [scoring.score_against_truth(follow, video) for video in with_progress(made, name)]
            for name, follow in followers.items()
        }
        print_means("Against the truth", ("method",), scores)
    returns: dict[tuple[str, str], list[scoring.ReturnScore]] = {}
    for path in with_progress(clip or [], "clips"):
        source = open_source(path)
        frames = [frame.image for frame in islice(source, round(_RETURN_S * source.rate_hz))]
        if len(frames) < 2:
            raise UserError(f"{path} has one frame; give a video as --clip")
        returns |= {(path.name, name): [scoring.score_return(x, frames)] for name, x in followers.items()}
    if returns:
        print_means("There and back", ("clip", "method"), returns)
    if scenes:
        metres = {
            (name,): [score_metres(pipeline, x, with_progress(x, name, x.frame_count))]
            for name, x in scenes.items()
        }
        print_means("In metres", ("scene",), metres)
