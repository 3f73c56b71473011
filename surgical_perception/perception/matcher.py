"""Matches between two images, by CMMCAN."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from surgical_perception.camera import limits
from surgical_perception.camera.eye import prepare_eyes
from surgical_perception.camera.image import check_image, to_grey
from surgical_perception.errors import UserError
from surgical_perception.networks.cmmcan import Cmmcan
from surgical_perception.networks.cmmcan.layers import cell_centres
from surgical_perception.perception import dense
from surgical_perception.perception.matches import Matches
from surgical_perception.perception.overlay import burnt_in
from surgical_perception.perception.spread import spread_evenly
from surgical_perception.runtime.device import choose_device
from surgical_perception.runtime.runner import Runner

_MIN_LOGIT = 2.2  # Nine to one that a match is within 3 px.
_MIN_CANDIDATES = 20  # Fewer are one small patch that looks alike by chance.
_CELL = 3  # One candidate in this many cells of the flow, each way.


class MatcherFrame(nn.Module):
    def __init__(self, network: Cmmcan, working_px: int) -> None:
        super().__init__()
        self.network, self.working_px = network, working_px

    def forward(self, a: Tensor, b: Tensor) -> tuple[Tensor]:
        """Candidates (N, 5): the point in a, the point in b, and a logit that is -inf if it is no match."""
        size = dense.working_size(a.shape[0], a.shape[1], self.working_px)
        eyes = prepare_eyes([a, b], [None, None], size, speckle_counts=True)
        greys = to_grey(eyes.small)
        first, second = self.network.encode(greys).split()
        flow, logits, _ = self.network.match(first, second.descriptors).levels[-1]

        clear = dense.on_tissue(eyes.small, greys, eyes.field) * (1 - burnt_in(eyes.small))
        clear_a, clear_b = clear.split(1)
        sources = cell_centres(*flow.shape[2:], 2, flow.device)[0].flatten(1).T  # type: ignore[call-arg]
        targets = sources + flow[0].flatten(1).T
        lands_clear = dense.at_points(clear_b, targets, size).view_as(clear_a) > 0.99
        good = (clear_a > 0) & lands_clear & (logits[:, 1:] > _MIN_LOGIT)
        logit, cells = dense.best_per_cell(torch.where(good, logits[:, :1], -torch.inf), _CELL)
        chosen = (cells[:, 1] * flow.shape[3] + cells[:, 0]).long()
        ends = [dense.moved(xy[chosen], size, image.shape) for xy, image in ((sources, a), (targets, b))]
        return (torch.cat([*ends, logit[:, None]], dim=1),)


class Matcher:
    """`Matcher()(a, b)`. Both are shrunk to at most the pixels of a 5:4 image `working_px` wide."""

    def __init__(
        self,
        *,
        weights: str | Path | None = None,
        device: str | torch.device = "auto",
        compile: bool = False,
        working_px: int = limits.WORKING_PX,
    ) -> None:
        self.device = choose_device(device)
        frame = MatcherFrame(dense.inference_network(weights, working_px), working_px)
        self.runner = Runner(frame, self.device, compile=compile)

    def __call__(self, a: np.ndarray, b: np.ndarray, max_matches: int = 1024) -> Matches:
        check_image(a)
        check_image(b)
        if max_matches < 1:
            raise UserError(f"max_matches must be 1 or more, not {max_matches}")
        (rows,), _ = self.runner(a, b)
        found = np.isfinite(rows[:, 4])
        rows = rows[found & (found.sum() >= _MIN_CANDIDATES)]
        rows = rows[spread_evenly(rows[:, :2], rows[:, 4], max_matches, a.shape)]
        return Matches(rows[:, :2].copy(), rows[:, 2:4].copy(), 1 / (1 + np.exp(-rows[:, 4])))
