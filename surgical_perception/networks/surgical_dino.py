"""Surgical-DINO (Cui et al. 2024): a frozen DINOv2, LoRA on q and v, and a head of 256 depth bins."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.camera.limits import MAX_MONO_PX
from surgical_perception.errors import UserError
from surgical_perception.networks.depth_edges import DepthEdges
from surgical_perception.networks.dinov2 import PATCH_PX, SIZES, Dinov2

BINS = 256
UPSAMPLING = 4
INPUT_SCALINGS = {
    "unit": ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)),
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}


@dataclass(frozen=True)
class SurgicalDinoConfig:
    """The defaults are the paper's, but for the size. Rank 0 trains the head alone."""

    size: Literal["small", "base", "large", "giant"] = "small"
    rank: int = 4
    input_px: int = 224
    input_scaling: Literal["unit", "imagenet"] = "unit"
    normalise_taps: bool = False
    min_depth_m: float = 0.000001
    max_depth_m: float = 0.15
    edges: bool = False  # Whether `DepthEdges` takes the place of the paper's upsampling.
    gpu_input_px: int | None = None  # A larger input that it was trained at too, which a GPU can afford.

    def __post_init__(self) -> None:
        if not 0 <= self.rank <= SIZES[self.size].width:
            raise UserError(f"rank must be from 0 to {SIZES[self.size].width}, not {self.rank}")
        check_input_px(self.input_px)
        if self.gpu_input_px is not None:
            check_input_px(self.gpu_input_px)
        if not 0 < self.min_depth_m < self.max_depth_m < float("inf"):
            raise UserError(
                f"the bins need 0 < min_depth_m < max_depth_m, not {self.min_depth_m} and {self.max_depth_m}"
            )

    def input_px_on(self, device: torch.device) -> int:
        return self.gpu_input_px if self.gpu_input_px and device.type == "cuda" else self.input_px


def check_input_px(input_px: int) -> int:
    if input_px % PATCH_PX or not PATCH_PX <= input_px <= MAX_MONO_PX:
        raise UserError(
            f"the input's side must be a multiple of {PATCH_PX} up to {MAX_MONO_PX} px, not {input_px}"
        )
    return input_px


class SurgicalDino(nn.Module):
    """RGB in 0..1 (B, 3, S, S) to depth in metres: (B, 1, S, S) with edges, else (B, 1, 4·S/14, 4·S/14)."""

    mean: Tensor
    std: Tensor
    bins_m: Tensor

    def __init__(self, config: SurgicalDinoConfig, encoder: Dinov2) -> None:
        super().__init__()
        self.config = config
        self.encoder = encoder.requires_grad_(False)
        if config.rank:
            encoder.add_lora(config.rank)
        self.head = nn.Linear(8 * encoder.size.width, BINS)
        self.edges = DepthEdges(config.size) if config.edges else None
        mean, std = torch.tensor(INPUT_SCALINGS[config.input_scaling]).view(2, 3, 1, 1)
        bins_m = torch.linspace(config.min_depth_m, config.max_depth_m, BINS).view(BINS, 1, 1)
        for name, value in (("mean", mean), ("std", std), ("bins_m", bins_m)):
            self.register_buffer(name, value.clone(), persistent=False)

    @property
    def input_px(self) -> int:
        return self.encoder.grid * PATCH_PX

    def forward(self, images: Tensor) -> Tensor:
        return self.decode(self.encode(images), images)[0]

    def encode(self, images: Tensor) -> list[Tensor]:
        """The four taps (B, 1 + (S/14)², width), class token first, which other heads may read too."""
        taps = self.encoder((images - self.mean) / self.std)
        if self.config.normalise_taps:
            return [F.layer_norm(tokens, tokens.shape[-1:]) for tokens in taps]
        return taps

    def decode(self, taps: list[Tensor], images: Tensor) -> tuple[Tensor, Tensor | None]:
        """Depth, and the logits of instruments if the edges found them on the way."""
        # The head commutes with bilinear upsampling, so it runs on a sixteenth of the pixels.
        logits = self.head(self._features(taps)).permute(0, 3, 1, 2).float()
        if self.edges:
            return self.edges(self._mean_of_bins(logits), taps, images)
        return self._mean_of_bins(_upsample(logits)), None

    def adapter(self) -> dict[str, Tensor]:
        """What training changes and a weights file holds: LoRA, the head and the edges."""
        return {
            name: value
            for name, value in self.named_parameters()
            if ".lora." in name or not name.startswith("encoder.")
        }

    def _features(self, taps: list[Tensor]) -> Tensor:
        """(B, S/14, S/14, 8·width): per tap, the patch's channels and then the class token's."""
        parts = []
        for tokens in taps:
            parts += [tokens[:, 1:], tokens[:, :1].expand_as(tokens[:, 1:])]
        return torch.cat(parts, dim=-1).unflatten(1, (self.encoder.grid, self.encoder.grid))

    def _mean_of_bins(self, logits: Tensor) -> Tensor:
        weights = F.relu(logits) + 0.1
        return (weights * self.bins_m).sum(1, keepdim=True) / weights.sum(1, keepdim=True)


def _upsample(grid: Tensor) -> Tensor:
    return F.interpolate(grid, scale_factor=UPSAMPLING, mode="bilinear")
