"""Frozen dataclasses from JSON-like data, with every key and type checked."""

import dataclasses
import types
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from surgical_perception.errors import UserError

Record = TypeVar("Record")


def parse_record(kind: type[Record], data: Any, where: str) -> Record:
    """`where` names the data in errors."""
    if not isinstance(data, dict):
        raise UserError(f"{where} must be a mapping, not {data!r}")
    hints = get_type_hints(kind)
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    if set(data) != set(names):
        raise UserError(f"{where} must have the keys {', '.join(names)}, not {', '.join(map(str, data))}")
    return kind(**{name: _parse(hints[name], data[name], f"{where}.{name}") for name in names})


def _parse(hint: Any, value: Any, where: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):  # Only `X | None` occurs.
        return None if value is None else _parse(arguments[0], value, where)
    if dataclasses.is_dataclass(hint):
        return parse_record(hint, value, where)  # type: ignore[arg-type]
    if origin is tuple and isinstance(value, list):
        return tuple(_parse(arguments[0], item, where) for item in value)
    if (origin is Literal and value in arguments) or type(value) is hint:
        return value
    if hint is float and type(value) is int:
        return float(value)
    wanted = f"one of {', '.join(arguments)}" if origin is Literal else f"of type {hint.__name__}"
    raise UserError(f"{where} must be {wanted}, not {value!r}")
