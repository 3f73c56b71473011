"""`surgical-perception evaluate tracks`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import Backbone, Device, InstrumentMasks, InstrumentStills, Weights
from surgical_perception.errors import UserError

if TYPE_CHECKING:
    from surgical_perception.evaluation.warped_video import WarpedVideo

_INSTRUMENT_SHARE = (0.06, 0.2)  # of its still


def tracks(
    tissue: Annotated[Path, Option(help="A folder of stills to warp.")],
    stills: InstrumentStills = None,
    masks: InstrumentMasks = None,
    videos: Annotated[int, bounded(1, 1000, "How many, of 150 frames each.")] = 4,
    peers: Annotated[bool, Option(help="Run OpenCV's KLT too.")] = True,
    weights: Weights = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Score tracks on real tissue that bends, rolls and zooms by a known warp, under a passing instrument.

    Example: surgical-perception evaluate tracks --tissue stills --stills tools --masks tool_masks
    """
    from surgical_perception import Tracker
    from surgical_perception.cli.display import print_means, with_progress
    from surgical_perception.evaluation.tracks import klt_follower, our_follower, score_tracks

    made = warped_videos(tissue, stills, masks, videos)
    tracker = Tracker(weights=weights, backbone=backbone, device=device)
    scores = {
        ("ours",): [score_tracks(our_follower(tracker), video) for video in with_progress(made, "ours")]
    }
    if peers:
        scores["KLT",] = [score_tracks(klt_follower(), video) for video in with_progress(made, "KLT")]
    print_means("Tracks over 30 frames old", ("method",), scores)


def warped_videos(tissue: Path, stills: Path | None, masks: Path | None, count: int) -> list["WarpedVideo"]:
    """Of tissue and instruments that are spread evenly over the folders."""
    from surgical_perception.evaluation.warped_video import WarpedVideo
    from surgical_perception.training.stills import read_stills

    instruments, images = chosen_instruments(stills, masks, count), list(read_stills([tissue]))
    return [
        WarpedVideo(images[int((seed + 0.5) / count * len(images))], instrument, seed=seed)
        for seed, instrument in enumerate(instruments)
    ]


def chosen_instruments(stills: Path | None, masks: Path | None, count: int) -> list[Any]:
    """Stills with their masks, spread evenly over the folders. Without folders, each is None."""
    from surgical_perception.sources.masked_stills import find_masked_stills

    if bool(stills) != bool(masks):
        raise UserError("an instrument needs both --stills and --masks")
    if not (stills and masks):
        return [None] * count
    read = (still.read() for still in find_masked_stills(stills, masks))
    instruments = [x for x in read if _INSTRUMENT_SHARE[0] < (x[1] > 0).mean() < _INSTRUMENT_SHARE[1]]
    if not instruments:
        raise UserError(f"no mask in {masks} covers 6 to 20% of its still; give others")
    return [instruments[int((index + 0.5) / count * len(instruments))] for index in range(count)]
