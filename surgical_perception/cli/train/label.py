"""`surgical-perception train label`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from surgical_perception.cli.options import Backbone, DepthWeights, Device, Weights
from surgical_perception.errors import UserError, require_new


def label(
    stills: Annotated[Path, Argument(help="Images, in a folder for each operation.")],
    masks: Annotated[Path, Argument(help="A new folder. Each PNG holds the chance of an instrument.")],
    weights: Weights = None,
    depth_weights: DepthWeights = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Mark the instruments in unlabelled stills, for `train instruments --model-labelled`.

    Example: surgical-perception train label my_stills my_masks --weights runs/teacher/last.safetensors
    """
    from surgical_perception.cli.display import with_progress
    from surgical_perception.evaluation.instruments import InstrumentFinder
    from surgical_perception.runtime.device import choose_device
    from surgical_perception.runtime.instrument_weights import load_instrument_networks
    from surgical_perception.sources.images import read_image, write_image
    from surgical_perception.sources.masked_stills import pair_with_masks

    require_new(masks)
    found = pair_with_masks(stills, masks)
    if not found:
        raise UserError(f"{stills} holds no images; give a folder that does")
    network, head, _ = load_instrument_networks(weights, depth_weights, backbone)
    finder = InstrumentFinder(network, head, choose_device(device))
    for still in with_progress(found, "labelling"):
        write_image(still.mask_path, finder.chances(read_image(still.path)))
    print(f"{len(found)} model-labelled masks: {masks}")
