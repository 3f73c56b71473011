"""Disparity along rows that the rig's alignment has lined up."""

from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.camera.disparity import MAX_DEPTH_M
from surgical_perception.camera.resample import enlarge, enlarge_nearest, halve, shift_rows
from surgical_perception.camera.working_size import working_size
from surgical_perception.networks.row_matcher import RowMatcher
from surgical_perception.perception.checks.probe import GRID, SURE_LOGIT
from surgical_perception.perception.stages.masks import Masks
from surgical_perception.perception.stages.sizes import cell_indices, rescale_vectors
from surgical_perception.perception.stages.view import View

_MIN_CHANCE, _MIN_CHANCE_AROUND = 0.3, 0.5  # Of being visible and within 3 px at the working size.
_VOUCHED_PX = 8
_EDGE_PX = 0.6  # A blend that is this far from its nearest pixel is across an edge.


class Geometry(NamedTuple):
    """In pixels of the working size. It travels as one tensor."""

    depth_times_parallax: Tensor  # in metres
    at_infinity: Tensor  # the disparity there
    window_start: Tensor
    min_confidence: Tensor
    rows: Tensor  # (3,): the right eye's rows lie lower by this plane over x, y and 1


class Disparity(NamedTuple):
    """At the working size, or for the last three at half of it."""

    parallax: Tensor  # (1, 1, h, w), NaN where unknown
    vertical: Tensor  # the flow in y
    within_1px: Tensor  # a logit
    within_3px: Tensor


class StereoStage(nn.Module):
    def __init__(self, network: RowMatcher, working_px: int) -> None:
        super().__init__()
        self.network, self.working_px = network, working_px

    def forward(self, left: View, right: View, masks: Masks, geometry: Geometry, guess: Tensor) -> Disparity:
        size = height, width = working_size(left.shape, self.working_px)
        greys = torch.cat([left.grey(size), shift_rows(right.grey(size), geometry.rows)])
        match = self.network(greys, geometry.window_start.long(), guess)
        parallax = match.fine.best() + (geometry.window_start - geometry.at_infinity)

        x, y = (torch.arange(0.5, side, 2, device=guess.device) for side in (width, height))
        shift = geometry.rows[0] * x + (geometry.rows[1] * y + geometry.rows[2])[:, None]
        # A doubtful pixel among sure ones is mostly right; a hopeful one among doubtful ones is not.
        chance = match.within_3px.sigmoid()
        around = enlarge(
            F.avg_pool2d(halve(halve(halve(chance))), 3, 1, 1, count_include_pad=False), shift.shape
        )
        measurable = enlarge_nearest(masks.measurable(right), shift.shape) * (
            match.within_1px.sigmoid() > geometry.min_confidence
        )
        # Where the rig's vertical error pushes a few rows out of the other eye, the rows beside them vouch.
        outside = ((y[:, None] + shift - (height - 1) / 2).abs() - height / 2 + 1).clamp(min=0)
        least = torch.where(
            (around > _MIN_CHANCE_AROUND) & (measurable > 0) & (outside < _VOUCHED_PX), _MIN_CHANCE, 2
        )
        known = chance > enlarge_nearest(least, size)
        # If most seems far, the calibration is at fault: the check withholds depth, and the matches stay.
        least_px = geometry.depth_times_parallax / MAX_DEPTH_M
        is_far = parallax[..., ::8, ::8] < least_px
        mostly_far = 2 * (is_far & known[..., ::8, ::8]).sum() > known[..., ::8, ::8].sum()
        known = known & (parallax > torch.where(mostly_far, -torch.inf, least_px))
        return Disparity(
            torch.where(known, parallax, torch.nan),
            shift + match.vertical,
            match.within_1px,
            match.within_3px[..., ::2, ::2],
        )


def probe_of(found: Disparity, geometry: Geometry, shape: tuple[int, ...]) -> Tensor:
    """The flow on the checks' grid (24, 32, 2), in the pixels of `shape`. NaN where it is unsure."""
    parallax, vertical, logit = (
        F.interpolate(x, GRID, mode="nearest-exact")[0, 0]
        for x in (found.parallax, found.vertical, found.within_3px)
    )
    flow = torch.stack([-parallax - geometry.at_infinity, vertical + 0 * parallax], dim=-1)
    return torch.where(
        logit[..., None] > SURE_LOGIT, rescale_vectors(flow, found.parallax.shape[2:], shape), torch.nan
    )


def in_right_eye(found: Disparity, geometry: Geometry, points: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Where points (N, 2) of the left image of `shape` lie in the right one. NaN where that is unsure."""
    parallax, vertical, logit = (
        x.flatten()[cell_indices(points, shape, x)]
        for x in (found.parallax, found.vertical, found.within_1px)
    )
    flow = torch.stack([-parallax - geometry.at_infinity, vertical + 0 * parallax], dim=-1)
    there = points + rescale_vectors(flow, found.parallax.shape[2:], shape)
    return torch.where(logit[:, None] > 0, there, torch.nan)


def full_size_maps(
    found: Disparity, geometry: Geometry, shape: tuple[int, ...], names: Collection[str]
) -> dict[str, Tensor]:
    """Those of depth, disparity and confidence that are named."""
    maps = {}
    if "depth" in names or "disparity" in names:
        # Bilinear on surfaces. At an edge, a blend would float in the air.
        smooth, nearest = enlarge(found.parallax, shape)[0, 0], enlarge_nearest(found.parallax, shape)[0, 0]
        parallax = torch.where((smooth - nearest).abs_() < _EDGE_PX, smooth, nearest)
    if "depth" in names:
        maps["depth"] = geometry.depth_times_parallax / parallax
    if "disparity" in names:
        scale = shape[1] / found.parallax.shape[3]
        maps["disparity"] = torch.add(geometry.at_infinity * scale, parallax, alpha=scale)
    if "confidence" in names:
        chance = enlarge_nearest(found.within_1px.sigmoid(), found.parallax.shape[2:])
        maps["confidence"] = enlarge_nearest((chance + 0 * found.parallax).nan_to_num_(), shape)[0, 0]
    return maps
