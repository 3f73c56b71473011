"""Loads the networks, once, ready for inference."""

from pathlib import Path

from surgical_perception.camera.limits import MAX_WORKING_PX, MIN_WORKING_PX
from surgical_perception.errors import UserError
from surgical_perception.networks.cmmcan import Cmmcan
from surgical_perception.networks.cmmcan.layers import fold_norms
from surgical_perception.networks.row_matcher import RowMatcher
from surgical_perception.runtime.matcher_weights import load_matcher_network
from surgical_perception.runtime.stereo_weights import load_stereo_network


def check_working_px(working_px: int) -> int:
    if not MIN_WORKING_PX <= working_px <= MAX_WORKING_PX:
        raise UserError(
            f"a working size must be from {MIN_WORKING_PX} to {MAX_WORKING_PX} px, not {working_px}"
        )
    return working_px


def matcher_network(weights: str | Path | None) -> Cmmcan:
    network, _ = load_matcher_network(weights)
    fold_norms(network)
    return network


def stereo_network(weights: str | Path | None) -> RowMatcher:
    network = load_stereo_network(weights)
    fold_norms(network)
    return network
