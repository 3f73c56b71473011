"""Candidates for matches between two images, of which the second is first warped by a guess."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from surgical_perception.camera.resample import sample_at
from surgical_perception.camera.working_size import working_size
from surgical_perception.networks.cmmcan import Cmmcan
from surgical_perception.networks.cmmcan.layers import cell_centres
from surgical_perception.perception.stages.masks import Masks
from surgical_perception.perception.stages.overlay import burnt_in
from surgical_perception.perception.stages.sizes import at_points, best_per_cell, rescale_points
from surgical_perception.perception.stages.view import View

_MIN_LOGIT = 2.2  # Nine to one that a match is within 3 px.
_CELL = 3  # One candidate in this many cells of the flow, each way.


class Pair(NamedTuple):
    a: Any
    b: Any
    guess: Any  # a homography from a's pixels to b's


class Candidates(NamedTuple):
    rows: Tensor  # (N, 5): the point in a, the point in b, and a logit that is -inf if it is no match


class PairMatch(nn.Module):
    def __init__(self, network: Cmmcan, working_px: int) -> None:
        super().__init__()
        self.network, self.working_px = network, working_px

    def forward(self, plan: None, pair: Pair, state: None) -> tuple[Candidates, None]:
        a, b = View(pair.a, None), View(pair.b, None)
        size = working_size(a.shape, self.working_px)

        def in_b(x: Tensor, y: Tensor) -> Tensor:
            # Spelt out, since autocast would round a matrix product.
            x, y = (x + 0.5) * (a.shape[1] / size[1]) - 0.5, (y + 0.5) * (a.shape[0] / size[0]) - 0.5
            u, v, w = (x * row[0] + (y * row[1] + row[2]) for row in pair.guess)
            return torch.stack([u / w, v / w]).permute(1, 2, 0)

        rows, columns = (torch.arange(float(side), device=pair.a.device) for side in size)
        warped = sample_at(b.grey(size), in_b(columns, rows[:, None])[None], b.shape)
        first, second = self.network.encode(torch.cat([a.grey(size), warped])).split()
        flow, logits, _ = self.network.match(first, second.descriptors).levels[-1]

        no_overlay = 1 - burnt_in(torch.cat([a.colour(size), b.colour(size)]))
        clear_a, clear_b = (Masks(view, size, is_matched=True).tissue() * no_overlay for view in (a, b))
        targets = in_b(*(cell_centres(*flow.shape[2:], 2, flow.device) + flow)[0]).flatten(0, 1)  # type: ignore[call-arg]
        lands_clear = at_points(clear_b, targets, b.shape).view_as(clear_a) > 0.99
        good = (clear_a > 0) & lands_clear & (logits[:, 1:] > _MIN_LOGIT)
        logit, cells = best_per_cell(torch.where(good, logits[:, :1], -torch.inf), _CELL)
        ends = targets[(cells[:, 1] * flow.shape[3] + cells[:, 0]).long()]
        starts = rescale_points(cells, flow.shape[2:], a.shape)
        return Candidates(torch.cat([starts, ends, logit[:, None]], dim=1)), None
