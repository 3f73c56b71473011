"""The whole network. docs/models.md gives our reading of the paper and each departure from it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.networks.cmmcan.asff import WIDTHS, Hfam, Hfe, Mfem, Scim, Stage, doi_channels
from surgical_perception.networks.cmmcan.coarse import Attention, CoarseMatch, Cpd, Propagation
from surgical_perception.networks.cmmcan.layers import FLOW, IMAGE, ConvNorm, normalise, resize_like
from surgical_perception.networks.cmmcan.ofr import EdgeUpsampling, Level, Ofr, vertical_plane

MAX_COARSE_CELLS = 1600
_TRUSTED_CHANCE = 0.25
_DESCRIPTOR_WIDTHS = (16, 32, 48)
_DECODERS = ((16, 16), (32, 32, 32), (64, 64, 48))

Module = Literal["doi", "asff", "scim", "mfem", "gcgfa", "hfam", "hfe", "cpd", "ofr"]


@dataclass(frozen=True)
class CmmcanConfig:
    """`without` switches modules off. Without ASFF there is no flow branch, so no SCIM either."""

    without: tuple[Module, ...] = ()


class Features(NamedTuple):
    """What a frame gives, whatever it is matched with. Lists run from 1/2 downwards."""

    stages: list[Tensor]  # Needed of the first image only.
    descriptors: list[Tensor]  # From the finest level to 1/16.

    def split(self) -> tuple["Features", "Features"]:
        """The first half of the batch, and the second."""
        first, second = (Features(*([x.chunk(2)[half] for x in part] for part in self)) for half in (0, 1))
        return first, second


class Start(NamedTuple):
    """What the finer levels take from the match over all pairs."""

    flow: Tensor  # at 1/16
    logits: Tensor
    motion: list[Tensor]  # the flow branch's stages


class Matching(NamedTuple):
    coarse: CoarseMatch
    levels: list[Level]  # At 1/16, 1/8, 1/4 and 1/2.


class Cmmcan(nn.Module):
    """`match(encode(a), encode(b).descriptors)`: where each pixel of a is in b, and how surely."""

    def __init__(self, config: CmmcanConfig) -> None:
        super().__init__()
        self.config = config
        deep, flows = WIDTHS[3], self._has("asff")
        self.stages = nn.ModuleList(Stage(index, 1 + flows) for index in range(5))
        widths = (*_DESCRIPTOR_WIDTHS, deep, WIDTHS[4])
        self.top_down = nn.ModuleList(nn.Conv2d(widths[i + 1], WIDTHS[i], 1) for i in range(4))
        self.describe = nn.ModuleList(ConvNorm(WIDTHS[i], widths[i], 3 if i < 3 else 1) for i in range(4))

        def modules(name: Module, *made: nn.Module) -> nn.ModuleList:
            return nn.ModuleList(made if self._has(name) else ())

        self.gcgfa = modules("gcgfa", Attention(deep), Attention(deep), Propagation(deep))
        self.cpd = Cpd(deep)
        self.scim = modules("scim", *map(Scim, WIDTHS if flows else ()))
        self.mfem = modules("mfem", *map(Mfem, WIDTHS[3:]))
        self.guide = modules("hfam", nn.Conv2d(WIDTHS[4], deep, 1))
        self.hfam = modules("hfam", *(Hfam(deep, width) for width in WIDTHS[:3]))
        self.hfe = modules("hfe", *map(Hfe, WIDTHS[:3]))
        self.ofr = modules("ofr", *(Ofr(2 << i, i + 1, WIDTHS[i], _DECODERS[i]) for i in range(3)))
        hidden = (*(widths[-1] for widths in _DECODERS), deep)
        self.carry = modules("ofr", *(nn.Conv2d(hidden[i + 1], WIDTHS[i], 1) for i in range(3)))
        self.upsample = modules("ofr", *map(EdgeUpsampling, hidden))

    def encode(self, grey: Tensor, finest: int = 0) -> Features:
        """Grey in 0..1, (B, 1, H, W), with sides that are multiples of 32. `finest` 1 stops at 1/4."""
        stages = self._run_stages(doi_channels(grey) if self._has("doi") else grey.repeat(1, 2, 1, 1), IMAGE)
        above = stages[4]
        descriptors: list[Tensor] = []
        for i in range(3, finest - 1, -1):
            above = self.describe[i](stages[i] + resize_like(self.top_down[i](above), stages[i]))
            descriptors.insert(0, normalise(above) if i < 3 else above)
        return Features(stages, descriptors)

    def match(self, a: Features, b: list[Tensor], rig: Tensor | None = None) -> Matching:
        """`rig` (B, 1, 1, 1) is 1 for rectified stereo pairs, whose vertical flow is nearly a plane."""
        coarse, start = self.match_coarsely(a, b)
        return Matching(coarse, list(self.refine(a, b, start, rig)))

    def match_coarsely(self, a: Features, b: list[Tensor]) -> tuple[CoarseMatch, Start]:
        both = torch.cat([a.descriptors[-1], b[-1]])
        # All cells meet all cells, so a large image is pooled to keep that cost fixed.
        pooling = math.ceil(math.sqrt(both[0, 0].numel() / MAX_COARSE_CELLS))
        both = F.avg_pool2d(both, pooling, ceil_mode=True) if pooling > 1 else both
        (height, width), tokens = both.shape[2:], both.flatten(2).mT
        if self.gcgfa:
            tokens = self.gcgfa[0](tokens, tokens)
            tokens = self.gcgfa[1](tokens, torch.cat(tokens.chunk(2)[::-1]))
        ours, theirs = tokens.chunk(2)
        coarse = self.cpd(ours, theirs, height, width)
        flow = self.gcgfa[2](ours, coarse, height, width) if self.gcgfa else coarse.flow
        logit = torch.logit(coarse.log_confidence.exp(), 1e-3)
        state = torch.cat([flow * (16 * pooling), logit, logit], dim=-1).mT.unflatten(2, (height, width))
        state = resize_like(state, b[-1]) if pooling > 1 else state
        flow, logits = (state * self._has("cpd")).contiguous().split(2, dim=1)
        return coarse, Start(flow, logits, self.encode_flow(flow.detach()))

    def encode_flow(self, flow: Tensor) -> list[Tensor]:
        """The flow branch sees the coarse flow as a picture."""
        if not self._has("asff"):
            return []
        picture = ((flow - flow.mean((2, 3), keepdim=True)) / 24).clamp(-4, 4)
        return self._run_stages(F.interpolate(picture, scale_factor=16, mode="bilinear"), FLOW)

    def refine(self, a: Features, b: list[Tensor], start: Start, rig: Tensor | None) -> Iterator[Level]:
        """The levels from 1/16 to as fine as `b` goes. Each is computed when it is asked for."""
        guide = self._guide(a.stages, start.motion)
        yield (level := Level(start.flow, start.logits, guide))
        for i in range(2, 3 - len(b), -1) if self.ofr else ():
            flow, logits = level.flow.detach(), level.logits.detach()
            if rig is not None:
                chances = logits[:, 1:].sigmoid()
                plane = vertical_plane(flow, chances)
                if i == 2:  # A doubtful coarse match, as of a chessboard, knows less than the calibration.
                    plane = plane * (chances.mean((2, 3), keepdim=True) > _TRUSTED_CHANCE)
                flow = torch.cat([flow[:, :1], torch.lerp(flow[:, 1:], plane, rig)], dim=1)
            flow = self.upsample[i + 1](flow, level.hidden)
            fused = self._fused(a.stages, start.motion, i)
            fused = self.hfam[i](guide, fused) if self.hfam else fused
            fused = self.hfe[i](fused, a.stages[i]) if self.hfe else fused
            context = fused + resize_like(self.carry[i](level.hidden), fused)
            level = self.ofr[i](flow, resize_like(logits, flow), a.descriptors[i - 4], b[i - 4], context, rig)
            yield level

    def dense_flow(self, finest: Level) -> Tensor:
        """The flow at every pixel, (B, 2, H, W)."""
        flow, _, hidden = finest
        return self.upsample[0](flow, hidden) if self.ofr else F.interpolate(flow, None, 16, "bilinear")

    def _has(self, module: Module) -> bool:
        return module not in self.config.without

    def _run_stages(self, x: Tensor, modality: int) -> list[Tensor]:
        outputs = []
        for stage in self.stages:
            outputs.append(x := stage(x, modality))
        return outputs

    def _fused(self, image: list[Tensor], motion: list[Tensor], i: int) -> Tensor:
        if not motion:
            return image[i]
        return self.scim[i](image[i], motion[i]) if self.scim else image[i] + motion[i]

    def _guide(self, image: list[Tensor], motion: list[Tensor]) -> Tensor:
        """The two deepest stages, joined at 1/16."""
        deep, deepest = (self._fused(image, motion, i) for i in (3, 4))
        if self.mfem:
            deep, deepest = self.mfem[0](deep), self.mfem[1](deepest)
        return deep + resize_like(self.guide[0](deepest), deep) if self.guide else deep
