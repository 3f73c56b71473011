"""Threads and needles, which the network looks past. They show where the eyes disagree with its answer.

Each such spot is searched for along its row. A glint may find a stranger there, so a match counts only if
spots further along the same thing find it too.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.field import dilate
from surgical_perception.camera.resample import enlarge, enlarge_nearest, halve
from surgical_perception.perception.stages.photometry import Comparison, local_mean
from surgical_perception.perception.stages.sizes import best_per_cell

_CELL_PX = 4
_SPOTS = 1024
_RANGE_SHARE = 0.3  # of the width, in parallax
_MIN_CONTRAST, _TIMES_NOISE = 0.03, 3.0
_MIN_AHEAD = 0.07  # as a share of the parallax behind
_MAX_MISFIT = 0.7
_BESIDE_PX, _ALONG_PX = 7, 36
_MIN_SUPPORT, _SURE_SUPPORT = 2.0, 3.0


def with_thin_things(
    parallax: Tensor, vertical: Tensor, left: Tensor, right: Tensor, seen: Comparison, at_infinity: Tensor
) -> Tensor:
    """The parallax (1, 1, h, w) with theirs where it is sure, and NaN where not and along their edges."""
    size, device = parallax.shape[2:], parallax.device
    odd = _oddness(left, seen)
    strength, places = best_per_cell(odd, _CELL_PX)
    strength, cells = strength.topk(min(_SPOTS, len(strength)), sorted=False)
    if not odd.is_cuda:  # A GPU needs fixed shapes; a CPU saves the work.
        strength, cells = strength[strength > 0], cells[strength > 0]
        if len(cells) < 2 * _MIN_SUPPORT:
            return parallax
    places = places[cells]
    spots = (places[:, 1] * size[1] + places[:, 0]).long()

    options = torch.arange(round(_RANGE_SHARE * size[1]), device=device) + at_infinity.round() - at_infinity
    behind = parallax.flatten()[spots][:, None]
    fit = _fit_along_rows(spots, left, right, seen, vertical, at_infinity.round().long(), len(options))
    fit = fit * ((options > behind * (1 + _MIN_AHEAD) + 1) & (strength[:, None] > 0))
    apart = (places[:, :1] - places[:, 0]).square() + (places[:, 1:] - places[:, 1]).square()
    along = (apart > _BESIDE_PX**2) & (apart < _ALONG_PX**2)
    support = along.float() @ F.max_pool1d(fit[:, None], 3, 1, 1)[:, 0]
    best = (support * (fit + 0.1)).argmax(1, keepdim=True)
    found, votes = options[best], support.gather(1, best)
    rival = (support * ((options - found).abs() > _MIN_AHEAD * found)).amax(1, keepdim=True)
    is_sure = (votes > _SURE_SUPPORT) & (rival < 0.75 * votes) & (fit.gather(1, best) > 0)
    is_thin = (votes > _MIN_SUPPORT) & (strength[:, None] > 0)

    values = torch.cat([strength[:, None], found * is_sure], dim=1) * is_thin
    grid = values.new_zeros(2, size.numel() // _CELL_PX**2).index_copy(1, cells, values.T)
    grid = dilate(grid.view(2, 1, size[0] // _CELL_PX, size[1] // _CELL_PX), 3)
    peak, nearer = enlarge_nearest(grid, size).split(1)
    on_it = (odd > 0) & (peak > 0)
    near_it = dilate(on_it.float(), 3) > 0
    is_known = on_it & (odd > 0.3 * peak) & (nearer > 0)
    return torch.where(is_known, nearer, torch.where(near_it, torch.nan, parallax))


def _oddness(left: Tensor, seen: Comparison) -> Tensor:
    """Positive where the left eye shows a detail that the right one lacks there."""
    size = seen.error.abs()
    detail = (left - local_mean(left, 16)).mul_(seen.error.sign()).mul_(1.5)
    usual = halve(halve(size)).clamp_(max=0.04)
    least = enlarge((local_mean(usual, 8) * _TIMES_NOISE).clamp(min=_MIN_CONTRAST), size.shape[2:])
    return torch.minimum(size.sub_(seen.slope.abs(), alpha=0.5), detail).sub_(least)


def _fit_along_rows(
    spots: Tensor, left: Tensor, right: Tensor, seen: Comparison, vertical: Tensor, first: Tensor, count: int
) -> Tensor:
    """(spots, count) in 0..1: how much of each one's error goes at each disparity from `first` up."""
    width, last = left.shape[3], left.numel() - 1
    steps = torch.arange(-1, 2, device=spots.device)
    patch = (spots[:, None, None] + steps[:, None] * width + steps).clamp(0, last)
    error = seen.error.flatten()[patch]
    weights = (error * error[:, 1:2, 1:2].sign()).clamp(min=0)
    ours = left.flatten()[patch] - seen.exposure.flatten()[patch]
    rows = spots + vertical.flatten()[spots].round().long() * width
    starts = (rows[:, None] + steps * width - first - count).clamp(0, last - count - 1)
    theirs = right.flatten().unfold(0, count + 2, 1)[starts]
    misfit = sum(
        ((theirs[..., x : x + count] - ours[..., x, None]).abs_() * weights[..., x, None]).sum(1)
        for x in range(3)
    )
    fit = 1 - misfit / (_MAX_MISFIT * weights.square().sum((1, 2))[:, None] + 1e-9)
    columns = (spots % width)[:, None] - first - torch.arange(count, device=spots.device)
    return fit.flip(1).clamp(min=0) * ((columns >= 0) & (columns < width))
