"""`--config`: a training command's options, from a YAML file."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from surgical_perception.errors import UserError
from surgical_perception.resources import share_path
from surgical_perception.yaml_text import read_yaml, require_unique


def is_typed(context: Context, option: str) -> bool:
    """Whether its value is from the command line, rather than a config or the default."""
    source = context.get_parameter_source(option)
    return source is not None and source.name == "COMMANDLINE"


def _use_config(context: Context, name: str | None) -> str | None:
    """The file's values become the options' defaults, so the command line still wins and checks them."""
    if name:
        context.default_map = _read_config(name, ())
        options = {parameter.name: parameter for parameter in context.command.params}
        for key, value in context.default_map.items():
            if key not in options:
                raise UserError(
                    f"the config {name} has the unknown key {key!r}; use the names of --help, with _"
                )
            # As text, a value is checked as if typed: 4.5 is no rank.
            values = [str(item) for item in (value if isinstance(value, list) else [value])]
            if len(values) != 1 and not options[key].multiple:
                raise UserError(f"the config {name} has a list for {key}, which takes one value")
            context.default_map[key] = values if options[key].multiple else values[0]
    return name


def _read_config(name: str, within: tuple[str, ...]) -> dict[str, Any]:
    file = Path(name) if Path(name).is_file() else share_path("config", f"train_{name}.yaml")
    if not file.is_file():
        shipped = sorted(
            path.stem.removeprefix("train_") for path in share_path("config").glob("train_*.yaml")
        )
        raise UserError(f"there is no config {name}; give a YAML file or one of {', '.join(shipped)}")
    try:
        values = read_yaml(file)
        if isinstance(values, dict):
            require_unique([str(key).replace("-", "_") for key in values])
    except UserError as error:
        raise UserError(f"{file} is not YAML that a config can use: {error}") from error
    if not isinstance(values, dict) or name in within:
        raise UserError(f"{file} must be lines of option: value, and must not extend itself")
    if empty := [str(key) for key, value in values.items() if value is None]:
        raise UserError(f"{file} gives no value for {empty[0]}; give one, or remove the line")
    base = values.pop("extends", None)
    inherited = _read_config(str(base), (*within, name)) if base else {}
    return {
        **inherited,
        **{str(key).replace("-", "_"): value for key, value in values.items()},
    }


Config = Annotated[
    str | None,
    Option(help="A YAML file of options, or a shipped one's name.", callback=_use_config, is_eager=True),
]
