"""Matches between two images, by CMMCAN."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from surgical_perception.camera import limits
from surgical_perception.camera.image import check_image
from surgical_perception.camera.working_size import working_size
from surgical_perception.errors import UserError
from surgical_perception.networks.cmmcan import Cmmcan
from surgical_perception.networks.cmmcan.layers import cell_centres
from surgical_perception.perception import models
from surgical_perception.perception.matches import Matches
from surgical_perception.perception.spread import spread_evenly
from surgical_perception.perception.stages import sizes
from surgical_perception.perception.stages.masks import Masks
from surgical_perception.perception.stages.overlay import burnt_in
from surgical_perception.perception.stages.view import View
from surgical_perception.runtime.device import choose_device
from surgical_perception.runtime.runner import Runner

_MIN_LOGIT = 2.2  # Nine to one that a match is within 3 px.
_MIN_CANDIDATES = 20  # Fewer are one small patch that looks alike by chance.
_CELL = 3  # One candidate in this many cells of the flow, each way.


class _Images(NamedTuple):
    a: Any
    b: Any


class _Candidates(NamedTuple):
    rows: Tensor  # (N, 5): the point in a, the point in b, and a logit that is -inf if it is no match


class MatchPass(nn.Module):
    def __init__(self, network: Cmmcan, working_px: int) -> None:
        super().__init__()
        self.network, self.working_px = network, working_px

    def forward(self, plan: None, images: _Images, state: None) -> tuple[_Candidates, None]:
        a, b = images
        size = working_size(a.shape, self.working_px)
        views = [View(image, None) for image in images]
        first, second = self.network.encode(torch.cat([view.grey(size) for view in views])).split()
        flow, logits, _ = self.network.match(first, second.descriptors).levels[-1]

        no_overlay = 1 - burnt_in(torch.cat([view.colour(size) for view in views]))
        clear_a, clear_b = (Masks(view, size, is_matched=True).tissue() * no_overlay for view in views)
        sources = cell_centres(*flow.shape[2:], 2, flow.device)[0].flatten(1).T  # type: ignore[call-arg]
        targets = sources + flow[0].flatten(1).T
        lands_clear = sizes.at_points(clear_b, targets, size).view_as(clear_a) > 0.99
        good = (clear_a > 0) & lands_clear & (logits[:, 1:] > _MIN_LOGIT)
        logit, cells = sizes.best_per_cell(torch.where(good, logits[:, :1], -torch.inf), _CELL)
        chosen = (cells[:, 1] * flow.shape[3] + cells[:, 0]).long()
        ends = [
            sizes.rescale_points(xy[chosen], size, image.shape) for xy, image in ((sources, a), (targets, b))
        ]
        return _Candidates(torch.cat([*ends, logit[:, None]], dim=1)), None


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
        frame = MatchPass(models.matcher_network(weights), models.check_working_px(working_px))
        self.runner = Runner(frame, self.device, compile=compile)

    def __call__(self, a: np.ndarray, b: np.ndarray, max_matches: int = 1024) -> Matches:
        check_image(a)
        check_image(b)
        if max_matches < 1:
            raise UserError(f"max_matches must be 1 or more, not {max_matches}")
        rows = self.runner(None, _Images(a, b), ["rows"])["rows"]
        found = np.isfinite(rows[:, 4])
        rows = rows[found & (found.sum() >= _MIN_CANDIDATES)]
        rows = rows[spread_evenly(rows[:, :2], rows[:, 4], max_matches, a.shape)]
        return Matches(rows[:, :2].copy(), rows[:, 2:4].copy(), 1 / (1 + np.exp(-rows[:, 4])))
