"""What the training commands share: options, and a run with its progress bar."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from typer import Argument, Option

from surgical_perception.cli.bounds import bounded

if TYPE_CHECKING:
    from surgical_perception.training.loop import Schedule, Task
    from surgical_perception.training.run import Run


MAX_SCENES = 50_000

Recipe = TypeVar("Recipe")

Out = Annotated[Path, Argument(help="The run's folder: weights, checkpoint, samples, log and pictures.")]
Minutes = Annotated[float | None, bounded(0, 10**6, "End after this long, if the steps take longer.")]
Steps = Annotated[int, bounded(1, 10**9)]
Batch = Annotated[int, bounded(1, 1024, "Over all processes.")]
LearningRate = Annotated[float, bounded(0, 1)]
Seed = Annotated[int, bounded(0, 2**32 - 1)]
Scaling = Annotated[Literal["unit", "imagenet"], Option(help="RGB in 0..1, or normalised as for ImageNet.")]
MaskedStills = Annotated[Path, Option(help="Images, in a folder for each operation.")]
Masks = Annotated[Path, Option(help="A PNG for each of --stills, at the same path; 0 is tissue.")]
HeldOutOperations = Annotated[list[str] | None, Option(help="An operation to score on, and not train on.")]
ModelLabelled = Annotated[list[Path] | None, Option(help="Images that `train label` marked.")]
ModelMasks = Annotated[list[Path] | None, Option(help="Its masks for each --model-labelled.")]
Cutouts = Annotated[int, bounded(1, MAX_SCENES, "Instruments to render; each takes 740 kB on disk.")]
Validate = Annotated[list[Path] | None, Option(help="Frames with depth to score on.")]
Validations = Annotated[int, bounded(1, 1000, "On a CPU, each takes a while.")]
StartFrom = Annotated[Path | None, Option(help="Weights to train further.")]


def recipe_from(kind: type[Recipe], options: Mapping[str, Any], **others: Any) -> Recipe:
    """Each field is the option of its name. One that is None keeps the field's default."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    given = {name: x for name, x in {**options, **others}.items() if name in names and x is not None}
    return kind(**{name: tuple(x) if isinstance(x, list) else x for name, x in given.items()})


def begin(out: Path, recipe: Any, device: str) -> "Run":
    from surgical_perception.cli.display import with_progress
    from surgical_perception.training import distributed
    from surgical_perception.training.run import Run

    return Run(out, recipe, distributed.join(device, recipe.batch), with_progress)


def run(task: "Task", schedule: "Schedule", out: Path) -> None:
    from surgical_perception.cli.display import progress_bar
    from surgical_perception.training import distributed
    from surgical_perception.training.loop import train

    with progress_bar() as bar:
        row = bar.add_task("training", total=1, visible=distributed.is_first())
        train(task, schedule, out, lambda done, text: bar.update(row, completed=done, description=text))
    if distributed.is_first():
        print(f"Weights: {out / 'last.safetensors'}, and best.safetensors, which validated best")
        print(f"{out / 'samples'} serves only to resume or lengthen this run, and can be deleted")
    distributed.leave()
