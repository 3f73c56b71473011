"""The DINOv2 encoder (Oquab et al. 2023) with LoRA on q and v, for one input size at a time.

It reads the checkpoints of the Hugging Face hub. Unlike transformers' class it has one fused qkv
product, interpolates the position embedding once, and costs no seconds to import.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.networks.attention import attend

PATCH_PX = 14
HEAD_WIDTH = 64


@dataclass(frozen=True)
class EncoderSize:
    width: int
    taps: tuple[int, ...]
    swiglu: bool = False


SIZES = {
    "small": EncoderSize(384, (2, 5, 8, 11)),
    "base": EncoderSize(768, (2, 5, 8, 11)),
    "large": EncoderSize(1024, (4, 11, 17, 23)),
    "giant": EncoderSize(1536, (9, 19, 29, 39), swiglu=True),
}


class Lora(nn.Module):
    """The update B·A of equation 1, at scale 1. It starts as zero."""

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.a = nn.Parameter(nn.init.kaiming_uniform_(torch.empty(rank, width), a=math.sqrt(5)))
        self.b = nn.Parameter(torch.zeros(width, rank))

    def forward(self, tokens: Tensor) -> Tensor:
        return F.linear(F.linear(tokens, self.a), self.b)


class Block(nn.Module):
    """Tokens (B, N, width) to tokens. LayerScale is folded into `proj` and `fc2` on loading."""

    def __init__(self, size: EncoderSize) -> None:
        super().__init__()
        width = size.width
        hidden = width * 8 // 3 if size.swiglu else width * 4
        self.swiglu = size.swiglu
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.fc1 = nn.Linear(width, 2 * hidden if size.swiglu else hidden)
        self.fc2 = nn.Linear(hidden, width)
        self.lora = nn.ModuleDict()

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        q, k, v = self.qkv(normed).chunk(3, dim=-1)
        if self.lora:
            q, v = q + self.lora["q"](normed), v + self.lora["v"](normed)
        tokens = tokens + self.proj(attend(q, k, v, HEAD_WIDTH))

        hidden = self.fc1(self.norm2(tokens))
        if self.swiglu:
            gate, value = hidden.chunk(2, dim=-1)
            return tokens + self.fc2(F.silu(gate) * value)
        return tokens + self.fc2(F.gelu(hidden))


class Dinov2(nn.Module):
    """Images (B, 3, S, S) to the four tapped layers' tokens (B, 1 + (S/14)², width), class token first."""

    pretrained_positions: Tensor

    def __init__(self, size: EncoderSize, input_px: int) -> None:
        super().__init__()
        self.size = size
        self.grid = input_px // PATCH_PX
        # On the meta device, randn would import torch's compiler, which takes seconds.
        self.embed_weight = nn.Parameter(torch.empty(size.width, 3 * PATCH_PX**2).uniform_(-0.035, 0.035))
        self.embed_bias = nn.Parameter(torch.zeros(size.width))
        self.positions = nn.Parameter(torch.zeros(1, 1 + self.grid**2, size.width))
        self.blocks = nn.ModuleList(Block(size) for _ in range(size.taps[-1] + 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        patches = images.reshape(-1, 3, self.grid, PATCH_PX, self.grid, PATCH_PX).permute(0, 2, 4, 1, 3, 5)
        with torch.autocast(images.device.type, enabled=False):  # bfloat16 cannot hold 256 grey levels.
            embedded = F.linear(patches.flatten(3).flatten(1, 2), self.embed_weight, self.embed_bias)
        tokens = self.positions + F.pad(embedded, (0, 0, 1, 0))
        taps = []
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in self.size.taps:
                taps.append(tokens)
        return taps

    def load_checkpoint(self, hub: Mapping[str, Tensor]) -> None:
        """Take every weight from a checkpoint in the hub's layout."""
        positions = hub["embeddings.position_embeddings"].float()
        positions = torch.cat([positions[:, :1] + hub["embeddings.cls_token"], positions[:, 1:]], dim=1)
        self.register_buffer("pretrained_positions", positions, persistent=False)
        state = {
            "positions": self._positions_for_grid(),
            "embed_weight": hub["embeddings.patch_embeddings.projection.weight"].flatten(1),
            "embed_bias": hub["embeddings.patch_embeddings.projection.bias"],
        }
        fc1, fc2 = ("weights_in", "weights_out") if self.size.swiglu else ("fc1", "fc2")
        for index in range(len(self.blocks)):
            theirs, ours = f"encoder.layer.{index}", f"blocks.{index}"
            for kind in ("weight", "bias"):
                qkv = [hub[f"{theirs}.attention.attention.{x}.{kind}"] for x in ("query", "key", "value")]
                state[f"{ours}.qkv.{kind}"] = torch.cat(qkv)
                for name, source in (("norm1", "norm1"), ("norm2", "norm2"), ("fc1", f"mlp.{fc1}")):
                    state[f"{ours}.{name}.{kind}"] = hub[f"{theirs}.{source}.{kind}"]
                for name, source, n in (("proj", "attention.output.dense", 1), ("fc2", f"mlp.{fc2}", 2)):
                    scale = hub[f"{theirs}.layer_scale{n}.lambda1"].float()
                    scale = scale[:, None] if kind == "weight" else scale
                    state[f"{ours}.{name}.{kind}"] = hub[f"{theirs}.{source}.{kind}"] * scale
        self.load_state_dict({name: value.float() for name, value in state.items()}, assign=True)

    def resize(self, input_px: int) -> None:
        """From now on it takes images of this side."""
        if input_px // PATCH_PX != self.grid:
            self.grid = input_px // PATCH_PX
            self.positions = nn.Parameter(self._positions_for_grid(), requires_grad=False)

    def add_lora(self, rank: int) -> None:
        for block in self._blocks():
            block.lora.update({name: Lora(self.size.width, rank) for name in ("q", "v")})

    @torch.no_grad()
    def merge_lora(self) -> None:
        """Add B·A into the frozen weights, after which the adapter costs no time."""
        for block in self._blocks():
            q, _, v = block.qkv.weight.chunk(3)
            for name, lora in block.lora.items():
                (q if name == "q" else v).addmm_(lora.get_parameter("b"), lora.get_parameter("a"))
            block.lora.clear()

    def _positions_for_grid(self) -> Tensor:
        positions = self.pretrained_positions
        side = math.isqrt(positions.shape[1] - 1)
        grid = positions[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2)
        grid = F.interpolate(grid, size=self.grid, mode="bicubic").flatten(2).transpose(1, 2)
        return torch.cat([positions[:, :1], grid], dim=1)

    def _blocks(self) -> list[Block]:
        return [block for block in self.blocks if isinstance(block, Block)]
