"""The row matcher's weights files."""

from dataclasses import dataclass
from pathlib import Path

from surgical_perception.networks.row_matcher import RowMatcher
from surgical_perception.resources import share_path
from surgical_perception.runtime.weights_file import copy_strictly, load_weights, save_weights

_MODEL = "row-matcher"


@dataclass(frozen=True)
class _Info:
    training_data: str


def save_stereo_network(path: str | Path, training_data: str, network: RowMatcher) -> None:
    save_weights(path, _MODEL, _Info(training_data), network.state_dict())


def load_stereo_network(weights: str | Path | None = None) -> RowMatcher:
    weights = weights or share_path("models", "row_matcher.safetensors")
    network = RowMatcher()
    copy_strictly(network.state_dict(), load_weights(weights, _MODEL, _Info)[1], weights)
    return network
