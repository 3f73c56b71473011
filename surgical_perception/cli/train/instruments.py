"""`surgical-perception train instruments`."""

from typing import Annotated

from surgical_perception.cli.bounds import bounded
from surgical_perception.cli.options import Backbone, DepthWeights, Device, Tissue
from surgical_perception.cli.train import running as shared
from surgical_perception.cli.train.config import Config


def instruments(
    out: shared.Out,
    stills: shared.MaskedStills,
    masks: shared.Masks,
    config: Config = None,
    hold_out: shared.HeldOutOperations = None,
    model_labelled: shared.ModelLabelled = None,
    model_masks: shared.ModelMasks = None,
    tissue: Tissue = None,
    cutouts: shared.Cutouts = 300,
    encode_once: Annotated[
        int,
        bounded(
            0, shared.MAX_SCENES, "For a CPU: make this many images and reuse their taps, at 1.2 MB each."
        ),
    ] = 0,
    start_from: shared.StartFrom = None,
    depth_weights: DepthWeights = None,
    steps: shared.Steps = 2000,
    minutes: shared.Minutes = None,
    validations: shared.Validations = 8,
    batch: shared.Batch = 8,
    learning_rate: shared.LearningRate = 1e-3,
    seed: shared.Seed = 0,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Train an instrument head for a depth adapter, which stays as it is.

    Example: surgical-perception train instruments runs/mask --stills stills --masks masks --hold-out case7
    """
    from surgical_perception.training.instruments import InstrumentRecipe, InstrumentTask
    from surgical_perception.training.loop import Schedule

    schedule = Schedule(steps, learning_rate, minutes, weight_decay=0.02, validations=validations)
    recipe = shared.recipe_from(InstrumentRecipe, locals())
    shared.run(InstrumentTask(recipe, backbone, shared.begin(out, recipe, device)), schedule, out)
