"""The instrument head's weights files, and the depth adapter that each belongs to."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from surgical_perception.errors import UserError
from surgical_perception.networks.instrument_head import InstrumentHead
from surgical_perception.networks.surgical_dino import SurgicalDino
from surgical_perception.resources import share_path
from surgical_perception.runtime.weights import load_depth_network
from surgical_perception.runtime.weights_file import copy_strictly, load_weights, save_weights

_MODEL = "instrument-head"
_HEAD_ENDING = "_instruments.safetensors"


@dataclass(frozen=True)
class InstrumentWeightsInfo:
    size: Literal["small", "base", "large", "giant"]
    adapter_digest: str
    training_data: str
    operations: tuple[str, ...] = ()  # Those whose masks it was trained on, which evaluation leaves out.

    def belongs_to(self, network: SurgicalDino) -> bool:
        """Ask before the network's LoRA is merged."""
        return self.adapter_digest == adapter_digest(network)


def adapter_digest(network: SurgicalDino) -> str:
    """Covers the input's form and the LoRA. With the backbone, they decide the features that a head reads."""
    config = network.config
    digest = hashlib.sha256(
        f"{config.size} {config.input_px} {config.input_scaling} {config.normalise_taps}".encode()
    )
    for name, value in sorted(network.encoder.named_parameters()):
        if ".lora." in name:
            digest.update(value.detach().cpu().numpy().astype("<f4").tobytes())
    return digest.hexdigest()[:16]


def shipped_instrument_weights() -> Path:
    return share_path("models", "instruments_small.safetensors")


def head_beside(depth_weights: Path) -> Path:
    """Where a run that trains both puts the head."""
    return depth_weights.with_name(depth_weights.stem + _HEAD_ENDING)


def save_instrument_head(path: str | Path, info: InstrumentWeightsInfo, head: InstrumentHead) -> None:
    save_weights(path, _MODEL, info, {name: value.half() for name, value in head.state_dict().items()})


def load_instrument_head(weights: str | Path | None = None) -> tuple[InstrumentHead, InstrumentWeightsInfo]:
    weights = weights or shipped_instrument_weights()
    info, tensors = load_weights(weights, _MODEL, InstrumentWeightsInfo)
    head = InstrumentHead(info.size)
    copy_strictly(head.state_dict(), tensors, weights)
    return head, info


def load_instrument_networks(
    weights: str | Path | None = None,
    depth_weights: str | Path | None = None,
    backbone: str | Path | None = None,
) -> tuple[SurgicalDino, InstrumentHead, InstrumentWeightsInfo]:
    """A head with its own adapter: `depth_weights`, else the one beside it, else the shipped one."""
    head, info = load_instrument_head(weights)
    if not depth_weights and str(weights).endswith(_HEAD_ENDING):
        beside = Path(str(weights).removesuffix(_HEAD_ENDING) + ".safetensors").expanduser()
        depth_weights = beside if beside.is_file() else None
    network, _ = load_depth_network(depth_weights, backbone)
    if not info.belongs_to(network):
        raise UserError(
            f"the instrument head {weights or 'that is shipped'} was trained on another depth adapter than "
            f"{depth_weights or 'the shipped one'}; give its own, or train a head for this one with "
            "`train instruments --depth-weights`"
        )
    return network, head, info
