"""Surgical-DINO as a lab would assemble it from the paper, on transformers' DINOv2."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Dinov2Config, Dinov2Model

from surgical_perception.networks.dinov2 import HEAD_WIDTH, PATCH_PX, SIZES, EncoderSize, Lora
from surgical_perception.networks.surgical_dino import UPSAMPLING, SurgicalDino, SurgicalDinoConfig

_PRETRAINED_PX = 518


def paper_recipe(size: str, device: str, compiled: bool) -> Callable[[np.ndarray], np.ndarray]:
    """OpenCV's resize, LoRA unmerged, and the head on upsampled features. `compiled` is in float16."""
    config = SurgicalDinoConfig(size)  # type: ignore[arg-type]
    model = AsPublished(config, StockDinov2(SIZES[size], config.input_px)).eval().to(device)  # type: ignore[arg-type]
    network = torch.compile(model, mode="reduce-overhead") if compiled else model

    @torch.no_grad()
    def estimate(image: np.ndarray) -> np.ndarray:
        small = torch.from_numpy(cv2.resize(image, (224, 224), interpolation=cv2.INTER_AREA))
        with torch.autocast(torch.device(device).type, torch.float16, compiled):
            depth = network(small.to(device).permute(2, 0, 1)[None] / 255)
        return F.interpolate(depth.float(), image.shape[:2], mode="bilinear")[0, 0].cpu().numpy()

    return estimate


class AsPublished(SurgicalDino):
    """The same depth in the paper's order: the features are upsampled, and then the head runs."""

    def forward(self, images: Tensor) -> Tensor:
        features = self._features(self.encode(images)).permute(0, 3, 1, 2)
        features = F.interpolate(features, scale_factor=UPSAMPLING, mode="bilinear")
        return self._mean_of_bins(F.conv2d(features, self.head.weight[..., None, None], self.head.bias))


class _WithLora(nn.Module):
    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen, self.lora = frozen, Lora(frozen.in_features, rank)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.frozen(tokens) + self.lora(tokens)


class StockDinov2(nn.Module):
    """Stands in for our encoder, with random weights."""

    def __init__(self, size: EncoderSize, input_px: int) -> None:
        super().__init__()
        self.size, self.grid = size, input_px // PATCH_PX
        config = Dinov2Config(
            hidden_size=size.width,
            num_hidden_layers=size.taps[-1] + 1,
            num_attention_heads=size.width // HEAD_WIDTH,
            image_size=_PRETRAINED_PX,
            use_swiglu_ffn=size.swiglu,
        )
        self.model = Dinov2Model(config)

    def forward(self, images: Tensor) -> list[Tensor]:
        layers = self.model(images, output_hidden_states=True).hidden_states[1:]
        return [layers[tap] for tap in self.size.taps]

    def add_lora(self, rank: int) -> None:
        for parent in list(self.model.modules()):
            for name, child in parent.named_children():
                # The names differ between versions of transformers.
                if isinstance(child, nn.Linear) and name in ("query", "value", "q_proj", "v_proj"):
                    setattr(parent, name, _WithLora(child, rank))
