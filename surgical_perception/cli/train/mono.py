"""`surgical-perception train mono`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import Backbone, Device
from surgical_perception.cli.train import running as shared
from surgical_perception.cli.train.config import Config

Paths = list[Path] | None


def mono(
    out: shared.Out,
    stills: shared.MaskedStills,
    masks: shared.Masks,
    config: Config = None,
    hold_out: shared.HeldOutOperations = None,
    model_labelled: shared.ModelLabelled = None,
    model_masks: shared.ModelMasks = None,
    stereo: Annotated[Paths, Option(help="A calibrated stereo recording, of any scope.")] = None,
    textures: Annotated[Paths, Option(help="Images or videos whose textures rendered scenes get.")] = None,
    scenes: Annotated[
        int, bounded(1, shared.MAX_SCENES, "Scenes to render; each takes 870 kB on disk.")
    ] = 500,
    cutouts: shared.Cutouts = 300,
    validate: shared.Validate = None,
    start_from: Annotated[Path | None, Option(help="Depth weights.", show_default="the shipped")] = None,
    head: Annotated[Path | None, Option(help="Their instrument head.", show_default="the shipped")] = None,
    gpu_input_px: Annotated[int | None, Option(help="Also train at this size, for GPUs to use.")] = None,
    frozen_blocks: Annotated[int, bounded(0, 40, "For a CPU: the first blocks keep their LoRA.")] = 0,
    steps: shared.Steps = 2000,
    minutes: shared.Minutes = None,
    validations: shared.Validations = 8,
    batch: shared.Batch = 8,
    learning_rate: shared.LearningRate = 5e-4,
    seed: shared.Seed = 0,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Train relative depth and the instrument mask together, from weights that have both.

    Example: surgical-perception train mono runs/mono --stills stills --masks masks --stereo recording_bag
    """
    from surgical_perception.runtime.weights import load_depth_weights, shipped_depth_weights
    from surgical_perception.training.loop import Schedule
    from surgical_perception.training.mono import MonoRecipe, MonoTask

    schedule = Schedule(steps, learning_rate, minutes, weight_decay=0.01, validations=validations)
    start_from = start_from or shipped_depth_weights()
    network = replace(load_depth_weights(start_from)[0].network, gpu_input_px=gpu_input_px)
    recipe = shared.recipe_from(MonoRecipe, locals(), network=network)
    shared.run(MonoTask(recipe, backbone, shared.begin(out, recipe, device)), schedule, out)
