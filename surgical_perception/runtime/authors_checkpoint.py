"""Reads the checkpoint layout of the Surgical-DINO authors' own code."""

import pickle
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from surgical_perception.errors import UserError
from surgical_perception.networks.dinov2 import SIZES, Dinov2
from surgical_perception.networks.surgical_dino import SurgicalDino, SurgicalDinoConfig
from surgical_perception.runtime.backbone import hub_name
from surgical_perception.runtime.weights import DepthWeightsInfo
from surgical_perception.runtime.weights_file import check_fit


def read_authors_checkpoint(
    path: Path, input_scaling: Literal["unit", "imagenet"]
) -> tuple[DepthWeightsInfo, dict[str, Tensor]]:
    """w_a_2i and w_b_2i are LoRA on q of block i, and 2i + 1 on v."""
    try:
        theirs = dict(torch.load(path, map_location="cpu", weights_only=True))
        rank, width = theirs["w_a_000"].shape
        size = {encoder.width: name for name, encoder in SIZES.items()}[width]
        ours = {
            "head.weight": theirs.pop("conv_depth.weight").flatten(1),
            "head.bias": theirs.pop("conv_depth.bias"),
        }
        for name, value in theirs.items():
            _, matrix, number = name.split("_")
            ours[f"encoder.blocks.{int(number) // 2}.lora.{'qv'[int(number) % 2]}.{matrix}"] = value
        ours = {name: value.float() for name, value in ours.items()}
    except (
        pickle.UnpicklingError,
        EOFError,
        RuntimeError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
    ) as error:
        raise UserError(
            f"{path} is not a Surgical-DINO checkpoint ({type(error).__name__}); it must be a flat dict of "
            "tensors: w_a_000..., w_b_000..., conv_depth.weight and conv_depth.bias"
        ) from error
    config = SurgicalDinoConfig(size, rank, input_scaling=input_scaling)  # type: ignore[arg-type]
    with torch.device("meta"):
        check_fit(SurgicalDino(config, Dinov2(SIZES[size], config.input_px)).adapter(), ours, path)
    return DepthWeightsInfo(hub_name(size), config, f"unknown; imported from {path.name}"), ours
