"""`surgical-perception evaluate tracks`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import Backbone, Device, Weights
from surgical_perception.errors import UserError

_INSTRUMENT_SHARE = (0.06, 0.2)  # of its still


def tracks(
    tissue: Annotated[Path, Option(help="A folder of stills to warp.")],
    stills: Annotated[Path | None, Option(help="A folder of stills to cut instruments from.")] = None,
    masks: Annotated[Path | None, Option(help="Their masks, under the same names.")] = None,
    videos: Annotated[int, bounded(1, 1000, "How many, of 150 frames each.")] = 4,
    peers: Annotated[bool, Option(help="Run OpenCV's KLT too.")] = True,
    weights: Weights = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Score tracks on real tissue that bends, rolls and zooms by a known warp, under a passing instrument.

    Example: surgical-perception evaluate tracks --tissue stills --stills tools --masks tool_masks
    """
    import numpy as np

    from surgical_perception import Tracker
    from surgical_perception.cli.display import print_means, track
    from surgical_perception.evaluation.tracks import TrackScore, klt_follower, our_follower, score_tracks
    from surgical_perception.evaluation.warped_video import WarpedVideo
    from surgical_perception.sources.masked_stills import find_masked_stills
    from surgical_perception.training.stills import read_stills

    if bool(stills) != bool(masks):
        raise UserError("an instrument needs both --stills and --masks")
    images, instruments = list(read_stills([tissue])), []
    if stills and masks:
        read = (still.read() for still in find_masked_stills(stills, masks))
        instruments = [x for x in read if _INSTRUMENT_SHARE[0] < (x[1] > 0).mean() < _INSTRUMENT_SHARE[1]]
        if not instruments:
            raise UserError(f"no mask in {masks} covers 6 to 20% of its still; give others")
    tracker = Tracker(weights=weights, backbone=backbone, device=device)
    scores: dict[tuple[str], list[TrackScore]] = {}
    for seed, share in enumerate(track((np.arange(videos) + 0.5) / videos, "videos")):
        instrument = instruments[int(share * len(instruments))] if instruments else None
        video = WarpedVideo(images[int(share * len(images))], instrument, seed=seed)
        for name, follow in {
            "ours": our_follower(tracker),
            **({"KLT": klt_follower()} if peers else {}),
        }.items():
            scores.setdefault((name,), []).append(score_tracks(follow, video))
    print_means("Tracks over 30 frames old", ("method",), scores)
