"""Progress bars and tables."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

Item = TypeVar("Item")


def progress_bar() -> Progress:
    text = TextColumn("{task.description}", markup=False)
    return Progress(
        text, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), console=Console(stderr=True)
    )


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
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
