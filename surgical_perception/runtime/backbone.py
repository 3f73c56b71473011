"""Finds a DINOv2 checkpoint, in a folder or on the Hugging Face hub, and loads it."""

from pathlib import Path

import torch
from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file

from surgical_perception.errors import UserError
from surgical_perception.networks.dinov2 import SIZES, Dinov2

CHECKPOINT = "model.safetensors"


class MissingBackbone(UserError):
    """It is absent, or not the one that is needed."""


def hub_name(size: str) -> str:
    return f"facebook/dinov2-{size}"


def find_backbone(name: str | Path) -> Path:
    """The checkpoint's file. A cached one is used without asking the network."""
    local = Path(name).expanduser()
    if local.exists() or str(name).startswith(("/", ".", "~")):
        file = local if local.is_file() else local / CHECKPOINT
        if not file.is_file():
            raise MissingBackbone(f"backbone {name} has no {CHECKPOINT}; give a DINOv2 folder or a hub name")
        return file
    try:
        cached = try_to_load_from_cache(str(name), CHECKPOINT)
        if isinstance(cached, str):
            return Path(cached)
        # Without a network this fails at once, where the download would go on trying for half a minute.
        get_hf_file_metadata(hf_hub_url(str(name), CHECKPOINT))
        return Path(hf_hub_download(str(name), CHECKPOINT))
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise MissingBackbone(
            f"backbone {name} is not a folder, is not cached and could not be downloaded "
            f"({type(error).__name__}); check the name, or run `hf download {name} {CHECKPOINT} "
            "--local-dir FOLDER` on a machine with a network and give FOLDER as the backbone"
        ) from error


def load_backbone(name: str | Path, size: str, input_px: int) -> Dinov2:
    file = find_backbone(name)
    with torch.device("meta"):
        encoder = Dinov2(SIZES[size], input_px)
    fix = f"use {hub_name(size)}, or a folder with its {CHECKPOINT}"
    try:
        checkpoint = load_file(file)
        if "embeddings.register_tokens" in checkpoint:
            raise MissingBackbone(f"backbone {name} has registers, which Surgical-DINO does not use; {fix}")
        encoder.load_checkpoint(checkpoint)
    except (SafetensorError, OSError) as error:
        raise MissingBackbone(f"backbone {file} cannot be read ({error}); {fix}") from error
    except (KeyError, RuntimeError) as error:
        raise MissingBackbone(
            f"backbone {name} is not the DINOv2-{size} that these weights need; {fix}"
        ) from error
    return encoder
