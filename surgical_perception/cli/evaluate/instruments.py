"""`surgical-perception evaluate instruments`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from surgical_perception.cli.options import Backbone, DepthWeights, Device, Json, Tissue, Weights
from surgical_perception.errors import UserError

if TYPE_CHECKING:
    from surgical_perception.evaluation.instruments import MaskScore


def instruments(
    stills: Annotated[Path | None, Option(help="Images, in a folder for each operation.")] = None,
    masks: Annotated[Path | None, Option(help="Their masks, as for `train instruments`.")] = None,
    tissue: Tissue = None,
    weights: Weights = None,
    depth_weights: DepthWeights = None,
    json: Json = None,
    picture: Annotated[Path | None, Option(help="Also save each row's four worst frames.")] = None,
    backbone: Backbone = None,
    device: Device = "auto",
) -> None:
    """Score the instrument mask: Dice on --stills, and the share of --tissue that is marked.

    Example: surgical-perception evaluate instruments --stills stills --masks masks --tissue liver.mp4
    """
    from surgical_perception.cli.display import with_progress
    from surgical_perception.cli.evaluate.results import ResultFiles
    from surgical_perception.evaluation.instruments import (
        InstrumentFinder,
        MaskScore,
        score_masks,
        without_instruments,
    )
    from surgical_perception.runtime.device import choose_device
    from surgical_perception.runtime.instrument_weights import load_instrument_networks
    from surgical_perception.sources.masked_stills import find_masked_stills, of_operations
    from surgical_perception.training.stills import read_stills

    if bool(stills) != bool(masks) or not (stills or tissue):
        raise UserError("there is nothing to score on; give --stills with --masks, --tissue, or both")
    files = ResultFiles(json, picture)
    found = find_masked_stills(stills, masks) if stills and masks else []
    network, head, info = load_instrument_networks(weights, depth_weights, backbone)
    operations = {still.operation for still in found}
    if seen := operations & set(info.operations):
        if seen == operations:
            raise UserError(f"the weights were trained on every operation in {stills}; give others")
        print(f"Left out, because the weights were trained on them: {', '.join(sorted(seen))}")

    estimate = InstrumentFinder(network, head, choose_device(device))
    by_operation = {
        name: score_masks(estimate, (still.read() for still in of_operations(found, (name,))))
        for name in with_progress(sorted(operations - seen), "operations")
    }
    by_source = {
        str(path): score_masks(estimate, without_instruments(read_stills([path])))
        for path in with_progress(tissue or [], "tissue")
    }
    tables = {}
    for title, scores, columns in (
        ("instruments", by_operation, ("frames", "dice", "mean_frame_dice")),
        ("tissue", by_source, ("frames", "marked_percent")),
    ):
        if scores:
            overall = MaskScore.joined(list(scores.values()))
            tables[title] = _print_scores(title, [*scores.items(), ("overall", overall)], columns)
    files.save(tables, (score.picture for score in (*by_operation.values(), *by_source.values())))


def _print_scores(
    title: str, scores: list[tuple[str, "MaskScore"]], columns: tuple[str, ...]
) -> list[dict[str, object]]:
    from surgical_perception.cli.display import print_table

    rows = [
        {"name": name, **{column: getattr(score, column) for column in columns}} for name, score in scores
    ]
    header = [name.replace("_", " ") for name in rows[0]]
    print_table(title.capitalize(), header, [list(row.values()) for row in rows])
    return rows
