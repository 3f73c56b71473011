"""CMMCAN's weights files."""

from dataclasses import dataclass
from pathlib import Path

from surgical_perception.networks.cmmcan import Cmmcan, CmmcanConfig
from surgical_perception.resources import share_path
from surgical_perception.runtime.weights_file import copy_strictly, load_weights, save_weights

_MODEL = "cmmcan"


@dataclass(frozen=True)
class MatcherWeightsInfo:
    network: CmmcanConfig
    training_data: str


def save_matcher(path: str | Path, info: MatcherWeightsInfo, network: Cmmcan) -> None:
    save_weights(path, _MODEL, info, network.state_dict())


def load_matcher_network(weights: str | Path | None = None) -> tuple[Cmmcan, MatcherWeightsInfo]:
    weights = weights or share_path("models", "cmmcan.safetensors")
    info, tensors = load_weights(weights, _MODEL, MatcherWeightsInfo)
    network = Cmmcan(info.network)
    copy_strictly(network.state_dict(), tensors, weights)
    return network, info
