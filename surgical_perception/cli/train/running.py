"""What the training commands share: options, and a run with its progress bar."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from surgical_perception.training.loop import Schedule, Task


Out = Annotated[Path, Argument(help="The run's folder: weights, checkpoint, log and validation pictures.")]
Minutes = Annotated[float | None, Option(help="End after this much training, if the steps take longer.")]
Scaling = Annotated[Literal["unit", "imagenet"], Option(help="RGB in 0..1, or normalised as for ImageNet.")]
StartFrom = Annotated[Path | None, Option(help="Weights to train further.")]


def run(task: "Task", schedule: "Schedule", out: Path) -> None:
    from surgical_perception.cli.display import progress_bar
    from surgical_perception.training import distributed
    from surgical_perception.training.loop import train

    with progress_bar() as bar:
        row = bar.add_task("training", total=1, visible=distributed.is_first())
        train(task, schedule, out, lambda done, text: bar.update(row, completed=done, description=text))
    if distributed.is_first():
        print(f"Weights: {out / 'last.safetensors'}, and best.safetensors, which validated best")
    distributed.leave()
