"""`surgical-perception train stereo`."""

from typing import Annotated

from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import Device
from surgical_perception.cli.train.config import Config
from surgical_perception.cli.train.matcher import Compile, HeldOutStills, Stills
from surgical_perception.cli.train.running import (
    Batch,
    LearningRate,
    Minutes,
    Out,
    Seed,
    StartFrom,
    Steps,
    run,
)


def stereo(
    out: Out,
    stills: Stills,
    config: Config = None,
    validate: HeldOutStills = None,
    start_from: StartFrom = None,
    scenes: Annotated[int, bounded(1, 20_000, "Pairs to render; each takes 1.6 MB on the device.")] = 500,
    steps: Steps = 10000,
    minutes: Minutes = None,
    batch: Batch = 8,
    learning_rate: LearningRate = 4e-3,
    seed: Seed = 0,
    compile: Compile = False,
    device: Device = "auto",
) -> None:
    """Train the network of stereo depth on any images or videos. It needs no labels, and no stereo pairs.

    Example: surgical-perception train stereo runs/stereo --stills my_videos --minutes 60
    """
    from surgical_perception.cli.display import track
    from surgical_perception.training import distributed
    from surgical_perception.training.loop import Schedule
    from surgical_perception.training.stereo import RowMatcherTask, StereoRecipe

    recipe = StereoRecipe(scenes, batch, seed, tuple(stills), tuple(validate or ()), start_from)
    task = RowMatcherTask(recipe, distributed.join(device, batch), compile, track)
    run(task, Schedule(steps, learning_rate, minutes, weight_decay=0.05, muon=True), out)
