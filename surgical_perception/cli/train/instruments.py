"""`surgical-perception train instruments`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import Backbone, DepthWeights, Device, Tissue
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
    run,
)


def instruments(
    out: Out,
    stills: Annotated[Path, Option(help="Images, in a folder for each operation.")],
    masks: Annotated[Path, Option(help="A PNG for each of --stills, at the same path; 0 is tissue.")],
    config: Config = None,
    hold_out: Annotated[list[str] | None, Option(help="An operation to score on, and not train on.")] = None,
    model_labelled: Annotated[list[Path] | None, Option(help="Images that `train label` marked.")] = None,
    model_masks: Annotated[list[Path] | None, Option(help="Its masks for each --model-labelled.")] = None,
    tissue: Tissue = None,
    cutouts: Annotated[int, bounded(1, MAX_SCENES, "Instruments to render; each takes 620 kB.")] = 300,
    encode_once: Annotated[
        int, bounded(0, MAX_SCENES, "For a CPU: make this many images and reuse their taps, at 1.2 MB each.")
    ] = 0,
    start_from: StartFrom = None,
    depth_weights: DepthWeights = None,
    train_adapter: Annotated[bool, Option(help="Train the LoRA too, into *_depth.safetensors.")] = False,
    depth_loss_weight: Annotated[float, bounded(0, 100, "How firmly --train-adapter keeps the depth.")] = 1.0,
    scenes: Annotated[int, bounded(0, MAX_SCENES, "Rendered scenes on which it keeps the depth too.")] = 0,
    size: Annotated[
        Literal["small", "base", "large", "giant"] | None, Option(help="A new adapter's, for a teacher.")
    ] = None,
    input_px: Annotated[int | None, Option(help="A new adapter's, for a teacher.")] = None,
    steps: Steps = 2000,
    minutes: Minutes = None,
    validations: Annotated[int, bounded(1, 1000, "On a CPU, each takes a while.")] = 8,
    batch: Batch = 8,
    learning_rate: LearningRate = 1e-3,
    seed: Seed = 0,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Train the instrument head on stills with masks, and on pasted and rendered instruments.

    Example: surgical-perception train instruments runs/mask --stills stills --masks masks --hold-out case7
    """
    from surgical_perception.cli.display import track
    from surgical_perception.training import distributed
    from surgical_perception.training.instruments import InstrumentRecipe, InstrumentTask
    from surgical_perception.training.loop import Schedule

    schedule = Schedule(steps, learning_rate, minutes, weight_decay=0.02, validations=validations)
    recipe = InstrumentRecipe(
        stills,
        masks,
        batch,
        seed,
        hold_out=tuple(hold_out or ()),
        model_labelled=tuple(model_labelled or ()),
        model_masks=tuple(model_masks or ()),
        tissue=tuple(tissue or ()),
        cutouts=cutouts,
        encode_once=encode_once,
        start_from=start_from,
        depth_weights=depth_weights,
        train_adapter=train_adapter,
        depth_loss_weight=depth_loss_weight,
        scenes=scenes,
        size=size,
        input_px=input_px,
    )
    run(InstrumentTask(recipe, backbone, distributed.join(device, batch), track), schedule, out)
