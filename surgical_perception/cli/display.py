"""Progress bars and tables."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, fields
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

Item = TypeVar("Item")


def progress_bar() -> Progress:
    text = TextColumn("{task.description}", markup=False)
    return Progress(
        text, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), console=Console(stderr=True)
    )


def with_progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    with progress_bar() as bar:
        yield from bar.track(items, total, description=description)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(title)
    table = Table(*header, box=None)
    for row in rows:
        table.add_row(*(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row))
    console = Console(markup=False, emoji=False)
    # A log or a pipe gets whole rows.
    console.width = console.width if console.is_terminal else 200
    console.print(table)


def print_means(title: str, keys: Sequence[str], scores: Mapping[Any, Sequence[Any]]) -> list[dict[str, Any]]:
    """Prints and returns a row for each key: the mean of each field of its dataclasses, ignoring NaN."""

    def mean(values: Sequence[float]) -> float | None:
        known = [value for value in values if not math.isnan(value)]
        return float(sum(known)) / len(known) if known else None

    names = [*keys, *(field.name for field in fields(next(iter(scores.values()))[0]))]
    rows = [(*key, *map(mean, zip(*map(astuple, group), strict=True))) for key, group in scores.items()]
    print_table(
        title,
        [name.replace("_", " ") for name in names],
        [["-" if x is None else x for x in row] for row in rows],
    )
    # JSON has no infinity.
    return [{name: None if x == math.inf else x for name, x in zip(names, row, strict=True)} for row in rows]
