"""GCGFA and CPD: the match between all cells of two images, at 1/16."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.networks.attention import attend
from surgical_perception.networks.cmmcan.layers import cell_centres, window_offsets

_HEAD_WIDTH = 32


class Attention(nn.Module):
    """Tokens (B, N, C) take in `others`: themselves, or the other image's."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.q, self.kv = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.merge = nn.Linear(width, width)
        self.feed = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))

    def forward(self, tokens: Tensor, others: Tensor) -> Tensor:
        k, v = self.kv(self.norm(others)).chunk(2, dim=-1)
        tokens = tokens + self.merge(attend(self.q(self.norm(tokens)), k, v, _HEAD_WIDTH))
        return tokens + self.feed(self.feed_norm(tokens))


class CoarseMatch(NamedTuple):
    log_attention: Tensor  # A: (B, N, N)
    flow: Tensor  # P less the cell's own position, in cells: (B, N, 2)
    log_confidence: Tensor  # (B, N, 1)


class Cpd(nn.Module):
    """A dual softmax over all pairs of cells, and a soft-argmax around each cell's best partner."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.describe = nn.Linear(width, 64)
        self.log_sharpness = nn.Parameter(torch.tensor(2.5))

    def forward(self, a: Tensor, b: Tensor, height: int, width: int) -> CoarseMatch:
        a, b = (F.normalize(self.describe(x).float(), dim=-1) for x in (a, b))
        with torch.autocast(a.device.type, enabled=False):
            similarity = (a * self.log_sharpness.exp()) @ b.mT
        log_attention = similarity.log_softmax(2) + similarity.log_softmax(1)
        best = log_attention.argmax(2, keepdim=True)
        dx, dy = window_offsets(1, a.device).long()
        x, y = best % width + dx, best // width + dy
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        cells = torch.where(inside, y * width + x, 0)
        weights = torch.where(inside, similarity.gather(2, cells), -1e4).softmax(2)
        position = torch.stack([(weights * x).sum(2), (weights * y).sum(2)], dim=-1)
        own = cell_centres(height, width, 1, a.device).flatten(2).mT
        log_confidence = torch.where(inside, log_attention.gather(2, cells), -1e4).logsumexp(2, keepdim=True)
        return CoarseMatch(log_attention, position - own, log_confidence)


class Propagation(nn.Module):
    """The last part of GCGFA: confident, similar and near cells fill in the flow of unsure ones."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qk = nn.Linear(width, 64)
        self.trust = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 1))
        self.log_nearness = nn.Parameter(torch.tensor([0.7, 0.7]))

    def forward(self, tokens: Tensor, match: CoarseMatch, height: int, width: int) -> Tensor:
        q, k = self.qk(tokens).chunk(2, dim=-1)
        flow, log_confidence = match.flow.detach(), match.log_confidence.detach()
        rows, columns = (torch.arange(float(n), device=tokens.device) for n in (height, width))
        down, across = ((line[:, None] - line).square() for line in (rows, columns))
        apart = (down[:, None, :, None] + 1 + across[:, None]).log().view(height * width, -1)
        nearness, weight = self.log_nearness.exp()
        # A false match is alone with its flow, however confident it is.
        grid = flow.mT.unflatten(2, (height, width))
        around = F.unfold(F.pad(grid, (1, 1, 1, 1), mode="replicate"), 3).unflatten(1, (2, 9))
        support = torch.exp(-(around - flow.mT[:, :, None]).square().sum(1)).mean(1)[..., None]
        standing = log_confidence + 2 * weight * support.log()
        attention = ((q @ k.mT).float() / 6 + standing.mT - nearness * apart).softmax(2)
        with torch.autocast(tokens.device.type, enabled=False):
            filled = attention @ flow
        disagreement = (filled - flow).square().sum(-1, keepdim=True).log1p()
        evidence = torch.cat([log_confidence.exp(), log_confidence / 4, support, disagreement], dim=-1)
        return torch.lerp(filled, flow, self.trust(evidence).float().sigmoid())
