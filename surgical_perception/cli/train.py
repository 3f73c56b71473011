"""`surgical-perception train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from surgical_perception.cli.options import Backbone, Device

if TYPE_CHECKING:
    from surgical_perception.training.loop import Schedule, Task

app = Typer(help="Train a model. Run the same command again to resume.", no_args_is_help=True)

Out = Annotated[Path, Argument(help="The run's folder: weights, checkpoint, log and validation pictures.")]
Stills = Annotated[
    list[Path] | None, Option(help="A folder of unlabelled images or videos. May be repeated.")
]
Minutes = Annotated[float | None, Option(help="End after this much training, if the steps take longer.")]


@app.command()
def depth(
    out: Out,
    stills: Stills = None,
    labelled: Annotated[list[Path] | None, Option(help="Calibrated stereo pairs to learn from.")] = None,
    teacher: Annotated[list[Path] | None, Option(help="Weights that label the stills.")] = None,
    validate: Annotated[list[Path] | None, Option(help="Frames with depth to score on.")] = None,
    size: Literal["small", "base", "large", "giant"] = "small",
    rank: Annotated[int, Option(help="LoRA's rank; 0 trains the head alone.")] = 16,
    scenes: Annotated[int, Option(help="Scenes to render; each takes 230 kB on the device.")] = 2000,
    steps: int = 1000,
    minutes: Minutes = None,
    batch: int = 8,
    learning_rate: float = 1e-3,
    seed: int = 0,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Train a Surgical-DINO adapter on rendered scenes and real frames.

    Example: surgical-perception train depth runs/depth --stills my_images --validate my_stereo_pairs
    """
    from surgical_perception.cli.display import track
    from surgical_perception.networks.surgical_dino import SurgicalDinoConfig
    from surgical_perception.runtime.device import choose_device
    from surgical_perception.training.depth import DepthRecipe, DepthTask
    from surgical_perception.training.loop import Schedule

    schedule = Schedule(steps, learning_rate, minutes)
    network = SurgicalDinoConfig(size, rank, input_scaling="imagenet", normalise_taps=True, max_depth_m=0.3)
    folders = (tuple(paths or ()) for paths in (stills, labelled, teacher, validate))
    recipe = DepthRecipe(network, scenes, batch, seed, *folders)
    _run(DepthTask(recipe, backbone, choose_device(device), track), schedule, out)


@app.command()
def matcher(
    out: Out,
    stills: Annotated[list[Path], Option(help="A folder of unlabelled images or videos. May be repeated.")],
    validate: Annotated[list[Path] | None, Option(help="A folder to score on, and not train on.")] = None,
    start_from: Annotated[Path | None, Option(help="Weights to train further.")] = None,
    without: Annotated[list[str] | None, Option(help="A module to switch off, such as gcgfa.")] = None,
    scenes: Annotated[int, Option(help="Pairs to render; each takes 820 kB on the device.")] = 500,
    steps: int = 10000,
    minutes: Minutes = None,
    batch: int = 8,
    learning_rate: float = 3e-3,
    seed: int = 0,
    compile: Annotated[bool, Option(help="On a GPU, compile first: minutes, for faster steps.")] = False,
    device: Device = "auto",
) -> None:
    """Train CMMCAN on any images or videos. It needs no labels.

    Example: surgical-perception train matcher runs/matcher --stills my_videos --minutes 60
    """
    from surgical_perception.cli.display import track
    from surgical_perception.networks.cmmcan import CmmcanConfig
    from surgical_perception.runtime.device import choose_device
    from surgical_perception.runtime.records import parse_record
    from surgical_perception.training.loop import Schedule
    from surgical_perception.training.matcher import MatcherRecipe, MatcherTask

    schedule = Schedule(steps, learning_rate, minutes, weight_decay=0.02)
    network = parse_record(
        CmmcanConfig, {"without": sorted({name.lower() for name in without or ()})}, "network"
    )
    recipe = MatcherRecipe(network, scenes, batch, seed, tuple(stills), tuple(validate or ()), start_from)
    _run(MatcherTask(recipe, choose_device(device), compile, track), schedule, out)


def _run(task: "Task", schedule: "Schedule", out: Path) -> None:
    from surgical_perception.cli.display import progress_bar
    from surgical_perception.training.loop import train

    with progress_bar() as bar:
        row = bar.add_task("training", total=1)
        train(task, schedule, out, lambda done, text: bar.update(row, completed=done, description=text))
    print(f"Weights: {out / 'last.safetensors'}, and best.safetensors, which validated best")
