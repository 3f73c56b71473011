"""Bounds on numeric options, so that a slip of the finger is refused before any work starts."""

from typing import Any

from typer import CallbackParam, Option

from surgical_perception.errors import UserError


def bounded(least: float, most: float, help: str = "", show_default: bool | str = True) -> Any:
    """An option from `least` to `most`. Typer's own min and max let NaN through, and print five lines."""
    span = f"{least} to {most}"

    def check(option: CallbackParam, value: float | None) -> float | None:
        if value is not None and not least <= value <= most:
            raise UserError(f"{option.opts[0]} cannot be {value}; give a number from {span}")
        return value

    return Option(help=f"{help} From {span}.".lstrip(), show_default=show_default, callback=check)
