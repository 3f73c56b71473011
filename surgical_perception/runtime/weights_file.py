"""Weights files: safetensors that say what they are. Loading is strict and runs no code."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from surgical_perception.errors import UserError
from surgical_perception.files import write_whole
from surgical_perception.runtime.records import Record, parse_record

Upgrade = Callable[[Any], Any]  # A file's info, from one format version to the next.


def save_weights(
    path: str | Path, model: str, info: Any, tensors: Mapping[str, Tensor], version: int = 1
) -> None:
    metadata = {"model": model, "format_version": str(version), "info": json.dumps(asdict(info))}
    write_whole(Path(path), save({k: v.detach().cpu().contiguous() for k, v in tensors.items()}, metadata))


def load_weights(
    path: str | Path, model: str, kind: type[Record], upgrades: Sequence[Upgrade] = ()
) -> tuple[Record, dict[str, Tensor]]:
    """`upgrades[0]` takes the info from format version 1 to 2, `upgrades[1]` from 2 to 3, and so on."""
    versions = [str(number + 1) for number in range(len(upgrades) + 1)]
    file = Path(path).expanduser()
    fix = "give a .safetensors file from `surgical-perception train`, or none for the shipped one"
    if not file.is_file():
        raise UserError(f"the weights file {file} does not exist; {fix}")
    try:
        with safe_open(file, "pt") as opened:
            metadata = opened.metadata() or {}
            if metadata.get("model") != model:
                raise UserError(f"it holds {metadata.get('model', 'an unknown model')}, not {model}")
            if (version := metadata.get("format_version")) not in versions:
                fix = "upgrade surgical_perception"
                raise UserError(f"its format version is {version}, not {' or '.join(versions)}")
            stated = json.loads(metadata.get("info", "null"))
            for upgrade in upgrades[versions.index(version) :]:
                stated = upgrade(stated)
            info = parse_record(kind, stated, "info")
            # Cloned, so that the file may be replaced while they are in use.
            return info, {name: opened.get_tensor(name).clone() for name in opened.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, ValueError) as error:
        raise UserError(f"cannot use the weights file {file}: {error}; {fix}") from error


@torch.no_grad()
def copy_strictly(targets: Mapping[str, Tensor], tensors: Mapping[str, Tensor], file: str | Path) -> None:
    check_fit(targets, tensors, file)
    for name, target in targets.items():
        target.copy_(tensors[name])


def check_fit(targets: Mapping[str, Tensor], tensors: Mapping[str, Tensor], file: str | Path) -> None:
    for name in sorted({*targets, *tensors}):
        wanted, actual = (tuple(x[name].shape) if name in x else "absent" for x in (targets, tensors))
        if wanted != actual:
            raise UserError(f"{file} does not fit its network: {name} should be {wanted} but is {actual}")
        if not tensors[name].isfinite().all():
            raise UserError(f"{file} is damaged: {name} holds NaN or infinity; copy or train it again")
