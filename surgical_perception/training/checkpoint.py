"""A run's checkpoint.pt: all that it needs to go on where it stopped."""

import io
import json
import pickle
from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surgical_perception.errors import UserError
from surgical_perception.files import write_whole
from surgical_perception.runtime.weights import with_edges_stated
from surgical_perception.runtime.weights_file import copy_strictly
from surgical_perception.training import distributed

CHECKPOINT_VERSION = 1
_NAME = "checkpoint.pt"
_SOURCES = ("stereo", "videos", "scared", "self_supervised", "masks")  # Each makes a run another task's.


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    validated: int = 0
    best: float = float("inf")


class Checkpoint:
    def __init__(
        self,
        folder: Path,
        recipe: Any,
        cameras: list[list[float]],
        state: Mapping[str, Tensor],
        optimiser: torch.optim.Optimizer,
    ) -> None:
        self._path, self._recipe, self._state, self._optimiser = folder / _NAME, recipe, state, optimiser
        self._cameras = np.array([number for camera in cameras for number in camera])

    def save(self, progress: Progress) -> None:
        content = {
            "format_version": CHECKPOINT_VERSION,
            "recipe": _as_json(asdict(self._recipe)),
            "cameras": self._cameras.tolist(),
            "progress": asdict(progress),
            "state": {name: value.detach() for name, value in self._state.items()},
            "optimiser": self._optimiser.state_dict()["state"],
        }
        buffer = io.BytesIO()
        torch.save(content, buffer)
        write_whole(self._path, buffer.getvalue())

    def resume(self) -> Progress | None:
        """Fills the state and the optimiser from the first process's file. None if there is none."""
        path, content = self._path, read_checkpoint(self._path.parent, self._recipe)
        if content is None:
            return None
        cameras = np.array(content.get("cameras", self._cameras))
        if cameras.shape != self._cameras.shape or not np.allclose(cameras, self._cameras, atol=1e-6):
            raise UserError(f"{path} is from a run with another calibration; train into another folder")
        copy_strictly(self._state, content["state"], path)
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": content["optimiser"]})
        return Progress(**content["progress"])


def read_checkpoint(folder: Path, recipe: Any) -> dict[str, Any] | None:
    """The first process's, if it has one. One of another recipe is refused."""
    path = folder / _NAME
    saved = distributed.from_first(path.read_bytes() if path.exists() else None)
    if saved is None:
        return None
    try:
        content = torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True)
        version, theirs = content["format_version"], content["recipe"]
    except (pickle.UnpicklingError, RuntimeError, OSError, EOFError, KeyError) as error:
        raise UserError(f"{path} is damaged or not a checkpoint; train into another folder") from error
    if version != CHECKPOINT_VERSION:
        raise UserError(f"{path} has format version {version}; upgrade surgical_perception")

    ours = _as_json(asdict(recipe))
    if "edges" in ours.get("network", ()):
        theirs = with_edges_stated(theirs)
    # An option may be newer than the file.
    defaults = _as_json({x.name: x.default for x in fields(recipe) if x.default is not MISSING})
    for name in [*(name for name in _SOURCES if theirs.get(name)), *ours]:
        if theirs.get(name, defaults.get(name)) != ours.get(name):
            raise UserError(
                f"{path} is from a run with {name} {theirs.get(name)}, not {ours.get(name)}; "
                "repeat that run's options to resume it, or train into another folder"
            )
    return content


def _as_json(values: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(values, default=str))
