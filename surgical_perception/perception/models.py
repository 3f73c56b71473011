"""Loads the networks, once, ready for inference."""

import logging
from pathlib import Path
from typing import NamedTuple

import torch

from surgical_perception.camera.limits import CPU_WORKING_PX, MAX_WORKING_PX, MIN_WORKING_PX, WORKING_PX
from surgical_perception.errors import UserError
from surgical_perception.networks.cmmcan import Cmmcan
from surgical_perception.networks.cmmcan.layers import fold_norms
from surgical_perception.perception.stages.mono import MonoStage
from surgical_perception.runtime.backbone import MissingBackbone
from surgical_perception.runtime.instrument_weights import load_instrument_head, load_instrument_networks
from surgical_perception.runtime.matcher_weights import load_matcher_network
from surgical_perception.runtime.weights import DepthWeightsInfo, load_depth_network


def check_working_px(working_px: int) -> int:
    if not MIN_WORKING_PX <= working_px <= MAX_WORKING_PX:
        raise UserError(
            f"a working size must be from {MIN_WORKING_PX} to {MAX_WORKING_PX} px, not {working_px}"
        )
    return working_px


def usual_working_px(device: torch.device) -> int:
    return WORKING_PX if device.type == "cuda" else CPU_WORKING_PX


def matcher_network(weights: str | Path | None) -> Cmmcan:
    network, _ = load_matcher_network(weights)
    fold_norms(network)
    return network


class Needs(NamedTuple):
    depth: bool
    instruments: bool
    can_go_without: bool  # whether anything is left to do without the backbone
    device: torch.device
    input_px: int | None  # None leaves it to the weights and the device


class Mono(NamedTuple):
    stage: MonoStage
    info: DepthWeightsInfo | None  # None without a network for depth
    missing: str | None  # what a missing backbone costs, and how to bring it


def mono_stage(
    needs: Needs,
    weights: str | Path | None,
    instrument_weights: str | Path | None,
    backbone: str | Path | None,
) -> Mono:
    network = info = head = heads_own = missing = None
    try:
        if needs.depth:
            network, info = load_depth_network(weights, backbone)
        if needs.instruments:
            found, about = load_instrument_head(instrument_weights)
            if not (network and about.belongs_to(network)):
                # The user's backbone is that of their depth weights, which may be of another size.
                fits = network is None or network.config.size == about.size
                heads_own, *_ = load_instrument_networks(instrument_weights, None, backbone if fits else None)
            head = found
    except MissingBackbone as error:
        if not (needs.can_go_without or network):
            raise
        losses = []
        if needs.depth and not network:
            losses.append("there is no monocular depth, nor its check for swapped eyes")
        if needs.instruments:
            losses.append("instruments are not excluded")
        missing = f"{', and '.join(losses)}: {error}"
        logging.getLogger(__name__).warning(missing)
    if info and info.metric_camera and needs.input_px not in (None, info.network.input_px):
        raise UserError(f"these weights are metric only at {info.network.input_px} px; leave out mono_px")
    for each in filter(None, (network, heads_own)):
        each.encoder.resize(needs.input_px or each.config.input_px_on(needs.device))
    return Mono(MonoStage(network, head, heads_own), info, missing)
