"""`surgical-perception train import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from surgical_perception.cli.train.running import Scaling
from surgical_perception.errors import require_new


def import_checkpoint(
    checkpoint: Annotated[Path, Argument(help="A file saved by the paper's own code.", exists=True)],
    out: Annotated[Path, Argument(help="The .safetensors file to write.")],
    input_scaling: Scaling = "unit",
) -> None:
    """Turn a checkpoint of the Surgical-DINO authors' code into a weights file.

    Example: surgical-perception train import surgical_dino.pth mine.safetensors
    """
    require_new(out)

    from surgical_perception.runtime.authors_checkpoint import read_authors_checkpoint
    from surgical_perception.runtime.weights import save_depth_weights

    info, tensors = read_authors_checkpoint(checkpoint, input_scaling)
    save_depth_weights(out, info, tensors)
    print(f"DINOv2-{info.network.size}, rank {info.network.rank}: {out}")
