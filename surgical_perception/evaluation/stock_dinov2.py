"""transformers' DINOv2 with LoRA beside it, as a lab would assemble it: the benchmark's peer."""

from torch import Tensor, nn
from transformers import Dinov2Config, Dinov2Model

from surgical_perception.networks.dinov2 import HEAD_WIDTH, PATCH_PX, EncoderSize, Lora

_PRETRAINED_PX = 518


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
