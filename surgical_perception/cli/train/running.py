"""What the training commands share: options, and a run with its progress bar."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from surgical_perception.cli.bounds import bounded

if TYPE_CHECKING:
    from surgical_perception.training.loop import Schedule, Task


MAX_SCENES = 50_000

Out = Annotated[Path, Argument(help="The run's folder: weights, checkpoint, log and validation pictures.")]
Minutes = Annotated[float | None, bounded(0, 10**6, "End after this long, if the steps take longer.")]
Steps = Annotated[int, bounded(1, 10**9)]
Batch = Annotated[int, bounded(1, 1024, "Over all processes.")]
LearningRate = Annotated[float, bounded(0, 1)]
Seed = Annotated[int, bounded(0, 2**32 - 1)]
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
