"""`surgical-perception train matcher`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import Device
from surgical_perception.cli.train.config import Config
from surgical_perception.cli.train.running import (
    MAX_SCENES,
    Batch,
    LearningRate,
    Minutes,
    Out,
    Seed,
    StartFrom,
    Steps,
    begin,
    run,
)

Stills = Annotated[list[Path], Option(help="A folder of unlabelled images or videos. May be repeated.")]
HeldOutStills = Annotated[list[Path] | None, Option(help="A folder to score on, and not train on.")]
Compile = Annotated[bool, Option(help="On a GPU, compile first: minutes, for faster steps.")]


def matcher(
    out: Out,
    stills: Stills,
    config: Config = None,
    validate: HeldOutStills = None,
    start_from: StartFrom = None,
    without: Annotated[list[str] | None, Option(help="A module to switch off, such as gcgfa.")] = None,
    scenes: Annotated[int, bounded(1, MAX_SCENES, "Pairs to render; each takes 820 kB on disk.")] = 500,
    steps: Steps = 10000,
    minutes: Minutes = None,
    batch: Batch = 8,
    learning_rate: LearningRate = 3e-3,
    seed: Seed = 0,
    compile: Compile = False,
    device: Device = "auto",
) -> None:
    """Train CMMCAN on any images or videos. It needs no labels.

    Example: surgical-perception train matcher runs/matcher --stills my_videos --minutes 60
    """
    from surgical_perception.networks.cmmcan import CmmcanConfig
    from surgical_perception.runtime.records import parse_record
    from surgical_perception.training.loop import Schedule
    from surgical_perception.training.matcher import MatcherRecipe, MatcherTask

    schedule = Schedule(steps, learning_rate, minutes, weight_decay=0.02)
    network = parse_record(
        CmmcanConfig, {"without": sorted({name.lower() for name in without or ()})}, "network"
    )
    recipe = MatcherRecipe(network, scenes, batch, seed, tuple(stills), tuple(validate or ()), start_from)
    run(MatcherTask(recipe, begin(out, recipe, device), compile), schedule, out)
