"""`surgical-perception train depth`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Context, Option

from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import (
    Backbone,
    Crop,
    Device,
    Packing,
    Rectification,
    Scared,
    Splits,
    SwapEyes,
)
from surgical_perception.cli.train.config import Config, is_typed
from surgical_perception.cli.train.running import (
    MAX_SCENES,
    Batch,
    LearningRate,
    Minutes,
    Out,
    Scaling,
    Seed,
    StartFrom,
    Steps,
    Validate,
    begin,
    recipe_from,
    run,
)
from surgical_perception.errors import UserError

if TYPE_CHECKING:
    from surgical_perception.runtime.weights import MeasuredError

Paths = list[Path] | None


def depth(
    context: Context,
    out: Out,
    config: Config = None,
    stereo: Annotated[Paths, Option(help="A stereo recording: gives a metric model for its camera.")] = None,
    video: Annotated[Paths, Option(help="A monocular video to learn from with no labels.")] = None,
    calibration: Annotated[Path | None, Option(help="For --stereo or --video, if they hold none.")] = None,
    rectification: Rectification = "auto",
    packing: Packing = "auto",
    crop: Crop = "",
    swap_eyes: SwapEyes = False,
    hold_out: Annotated[float, bounded(0, 1, "The last share of each --stereo, only scored on.")] = 1 / 3,
    frame_gap: Annotated[int, bounded(1, 1000, "Frames between a view and its neighbours in --video.")] = 1,
    scared: Scared = None,
    splits: Splits = None,
    self_supervised: Annotated[bool, Option(help="Learn from --scared without its truth.")] = False,
    stills: Annotated[Paths, Option(help="Images or videos whose textures rendered scenes get.")] = None,
    labelled: Annotated[Paths, Option(help="Frames with depth, to mix with rendered scenes.")] = None,
    teacher: Annotated[Paths, Option(help="Weights that label the stills.")] = None,
    scenes: Annotated[int, bounded(1, MAX_SCENES, "Scenes to render; each takes 230 kB on disk.")] = 2000,
    validate: Validate = None,
    start_from: StartFrom = None,
    size: Annotated[Literal["small", "base", "large", "giant"] | None, Option(show_default="small")] = None,
    rank: Annotated[
        int | None, Option(help="LoRA's rank; 0 trains the head alone.", show_default="16")
    ] = None,
    input_scaling: Scaling = "imagenet",
    normalise_taps: bool = True,
    max_depth_m: Annotated[float, bounded(0, 100, "The last bin. --stereo fits it to the labels.")] = 0.3,
    steps: Steps = 1000,
    epochs: Annotated[float | None, bounded(0, 10**6, "In place of --steps.")] = None,
    minutes: Minutes = None,
    batch: Batch = 8,
    learning_rate: LearningRate = 1e-3,
    weight_decay: Annotated[float, bounded(0, 10)] = 1e-4,
    anneal: Annotated[bool, Option(help="Warm the learning rate up, and lower it to 0 at the end.")] = True,
    seed: Seed = 0,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Train a Surgical-DINO adapter: on your --stereo or --video, on --scared, or else on rendered scenes.

    Example: surgical-perception train depth runs/my_scope --stereo recording_bag
    """
    from surgical_perception.networks.surgical_dino import SurgicalDinoConfig
    from surgical_perception.runtime.weights import shipped_depth_weights
    from surgical_perception.training import distributed
    from surgical_perception.training.adapter import AdapterTask
    from surgical_perception.training.depth import RenderedRecipe, RenderedTask
    from surgical_perception.training.loop import Schedule
    from surgical_perception.training.metric_depth import ScaredRecipe, ScaredTask, StereoRecipe, StereoTask
    from surgical_perception.training.self_supervised import VideoRecipe, VideoTask

    if config and config.startswith("paper") and not (scared or stereo or video):
        raise UserError(f"the config {config} is for SCARED; give --scared FOLDER and --splits FOLDER")
    ways = {
        "--stills, --labelled or --teacher": stills or labelled or teacher,
        "--stereo": stereo,
        "--video": video,
        "--scared": scared,
    }
    if len(given := [name for name, value in ways.items() if value]) > 1:
        raise UserError(f"{' and '.join(given)} are different ways to train; give one")
    if self_supervised and not (video or scared):
        raise UserError("self-supervision needs monocular video; give --video or --scared")
    if is_typed(context, "steps") and not is_typed(context, "epochs"):
        epochs = None
    shaped = size is not None or rank is not None
    if start_from and shaped:
        raise UserError("--start-from brings its own size and rank; leave out --size and --rank")
    if stereo and not start_from and not shaped:
        start_from = shipped_depth_weights()
    schedule = Schedule(steps, learning_rate, minutes, weight_decay, anneal=anneal)
    network = SurgicalDinoConfig(
        size or "small",
        16 if rank is None else rank,
        input_scaling=input_scaling,
        normalise_taps=normalise_taps,
        max_depth_m=max_depth_m,
    )
    recipe: Any
    kind: type[AdapterTask]
    if video or self_supervised:
        kind, recipe = VideoTask, recipe_from(VideoRecipe, locals(), network=network, videos=video)
    elif stereo:
        kind, recipe = StereoTask, recipe_from(StereoRecipe, locals(), network=network)
    elif scared:
        kind, recipe = ScaredTask, recipe_from(ScaredRecipe, locals(), network=network)
    else:
        kind, recipe = RenderedTask, recipe_from(RenderedRecipe, locals(), network=network, teachers=teacher)
    task = kind(recipe, backbone, begin(out, recipe, device))
    if start_from and not task.run.resumed_names and distributed.is_first():
        task.validate()
        _print_error("starting", task.info.error)
    validated = task.validations
    run(task, replace(schedule, steps=math.ceil(epochs * task.samples / batch)) if epochs else schedule, out)
    if task.validations > validated:  # A run that had already ended validates nothing.
        _print_error("last", task.info.error)


def _print_error(which: str, error: "MeasuredError | None") -> None:
    if error:
        print(
            f"Abs Rel of the {which} weights on {error.against} ({error.frames} frames): "
            f"{error.abs_rel:.3f} after median scaling, {error.unscaled_abs_rel:.3f} unscaled"
        )
