"""Brings Surgical-DINO's depth from a cell for each patch to the image's pixels, guided by the mask."""

from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.networks.instrument_head import TOKEN_CHANNELS, InstrumentHead


class DepthEdges(nn.Module):
    """The tokens give two smooth layers, the tissue and the step from it to an instrument.

    The mask says which layer a pixel shows. Untrained, this only enlarges the depth.
    """

    def __init__(self, size: str) -> None:
        super().__init__()
        self.instruments = InstrumentHead(size)
        self.to_layers = nn.Conv2d(TOKEN_CHANNELS, 2 * 4, 1)
        for value in self.to_layers.parameters():
            nn.init.zeros_(value)

    def forward(self, depth: Tensor, taps: list[Tensor], images: Tensor) -> tuple[Tensor, Tensor]:
        """From depth (B, 1, S/14, S/14): depth and the instruments' logits, both (B, 1, S, S)."""
        tokens = self.instruments.mix_tokens(taps, images)
        logits = self.instruments.outline(tokens, images)
        # These are logarithms of ratios near 1, where the head's planes are of the order of 1.
        tissue, step = (0.1 * F.pixel_shuffle(self.to_layers(tokens), 2).float()).split(1, dim=1)
        tissue = tissue + _like(depth.log(), tissue)
        shown = logits.detach().sigmoid()  # Depth must not bend the mask to its needs.
        return _like(tissue, logits).addcmul(shown, _like(step, logits)).exp(), logits


def _like(coarse: Tensor, fine: Tensor) -> Tensor:
    return F.interpolate(coarse.contiguous(), fine.shape[2:], mode="bilinear")
