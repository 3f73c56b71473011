"""Threads and needles, which the network looks past.

Given the disparity of the tissue behind it, such a thing shows twice in the eyes' difference: where the left
eye sees it, and as a ghost where the right one does. The two are paired along the rows. A glint may find a
stranger there, so a pair counts only if spots further along the same thing agree.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.field import dilate, erode
from surgical_perception.camera.image import redness
from surgical_perception.camera.resample import enlarge, enlarge_nearest, halve
from surgical_perception.perception.stages.photometry import Comparison, coarse_mean, local_mean
from surgical_perception.perception.stages.sizes import best_per_cell
from surgical_perception.perception.stages.view import View

_CELL_PX = 4
_SPOTS = 1536
_WIDEST_PX = 25
_RANGE_SHARE = 0.3  # of the width, in parallax
_MIN_CONTRAST, _TIMES_NOISE = 0.025, 3.0
_MIN_AHEAD = 0.07  # as a share of the parallax behind
_BESIDE_PX, _ALONG_PX = 7, 48
_MIN_VOTES, _MIN_SHARE, _SURE_SHARE = 5.0, 0.25, 0.35
_GLINT_LEVEL, _GLINT_PX = 0.9, 9
_NOISY = 0.025  # Above this, colour is mostly noise.
_MIN_DENSITY, _REACH_CELLS = 0.18, 13  # in cells of 16 px


def with_thin_things(parallax: Tensor, view: View, seen: Comparison, in_both: Tensor) -> Tensor:
    """The parallax (1, 1, h, w) with theirs where it is sure, and NaN where not and along their edges.

    `in_both` is 1 where both eyes see the scene, at any size.
    """
    size = height, width = parallax.shape[2:]
    left = view.grey((height, width))
    glints = dilate(left, _GLINT_PX).gt_(_GLINT_LEVEL)  # They lie elsewhere in each eye, and are no thing.
    odd, ghosts, noise = _unexplained(left, seen, in_both)
    strength, places = best_per_cell(odd.sub_(glints), _CELL_PX)
    strength, cells = strength.topk(min(_SPOTS, len(strength)), sorted=False)
    if not odd.is_cuda:  # A GPU needs fixed shapes; a CPU saves the work.
        strength, cells = strength[strength > 0], cells[strength > 0]
        if len(cells) <= _MIN_VOTES:
            return parallax
    places, is_spot = places[cells], strength[:, None] > 0
    spots = (places[:, 1] * width + places[:, 0]).long()
    fit, options = _ghosts_along_rows(spots, ghosts, seen.error, parallax)
    is_thin, found = _vote(places, is_spot, fit * is_spot, options)
    if not odd.is_cuda and not is_thin.any():
        return parallax

    values = torch.cat([strength[:, None], found], dim=1) * is_thin
    grid = values.new_zeros(2, size.numel() // _CELL_PX**2).index_copy(1, cells, values.T)
    grid = dilate(grid.view(2, 1, height // _CELL_PX, width // _CELL_PX), 3)
    peak, nearer = enlarge_nearest(grid, size).split(1)
    # These masks are floats, which a CPU compares and multiplies several times faster than booleans.
    on_it = torch.minimum(odd, peak).gt_(0)
    nearer = nearer * on_it * odd.sub_(peak, alpha=0.3).gt_(0)
    # Where it is as bright as the tissue, only its colour shows how it goes on.
    around = dilate(coarse_mean(grid[:1].sign(), 4).gt_(_MIN_DENSITY), _REACH_CELLS) * (noise < _NOISY)
    if odd.is_cuda or around.any():
        goes_on = _thin_and_not_red(view.colour((height, width))).mul_(enlarge_nearest(around, size))
        on_it = torch.maximum(on_it, goes_on.sub_(glints))
    return torch.where(dilate(on_it, 3).bool(), F.threshold(nearer, 0, torch.nan), parallax)


def _thin_and_not_red(colour: Tensor) -> Tensor:
    own = redness(colour)
    beside = erode(dilate(own, _WIDEST_PX), _WIDEST_PX)
    return beside.mul_(0.4).sub_(own).gt_(0.02)


def _unexplained(left: Tensor, seen: Comparison, in_both: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Positive where only the left eye shows thin detail; the error where only the right does; the noise."""
    size = seen.error.abs()
    cells = halve(halve(size))
    inside = erode(enlarge_nearest(in_both, cells.shape[2:]), 3) > 0
    noise = torch.where(inside, cells, torch.nan)[..., ::2, ::2].nanmedian().nan_to_num()
    usual = local_mean(cells.clamp(max=0.03), 8).maximum(1.3 * noise)
    least = enlarge(torch.where(inside, (usual * _TIMES_NOISE).clamp(min=_MIN_CONTRAST), 1), size.shape[2:])
    size.sub_(seen.slope.abs(), alpha=0.5)  # A fraction of a pixel explains that much.
    # What an opening or a closing takes away is thin, which a mere edge is not.
    opened, closed = dilate(erode(left, _WIDEST_PX), _WIDEST_PX), erode(dilate(left, _WIDEST_PX), _WIDEST_PX)
    side = seen.error.sign()
    detail = torch.maximum((left - opened).mul_(side), (left - closed).mul_(side))
    return torch.minimum(size, detail).sub_(least), size.sub_(least, alpha=0.8).gt_(0).mul_(seen.error), noise


def _ghosts_along_rows(
    spots: Tensor, ghosts: Tensor, error: Tensor, parallax: Tensor
) -> tuple[Tensor, Tensor]:
    """How well a ghost fits each spot at each parallax, (spots, n) in 0..1, and those parallaxes."""
    width, device = parallax.shape[3], parallax.device
    count = round(_RANGE_SHARE * width)
    # In this plane a ghost lies its whole parallax before its spot, and a row has room to the left.
    columns = torch.arange(count + 0.5, count + width, device=device) - parallax
    columns.clamp_(0, count + width - 1)
    moved = ghosts.new_zeros(*ghosts.shape[:3], count + width).scatter_(3, columns.long(), ghosts)
    rows = moved.flatten().unfold(0, count, 1)[spots + spots // width * count]
    options = torch.arange(count, 0, -1.0, device=device)
    ratio = (rows / -error.flatten()[spots][:, None]).nan_to_num(0, 0, 0).clamp(1e-6, 1e6)
    fit = (2 * torch.minimum(ratio, 1 / ratio) - 0.3).clamp(0, 1)
    return fit * (options > parallax.flatten()[spots][:, None] * (1 + _MIN_AHEAD) + 1), options


def _vote(places: Tensor, is_spot: Tensor, fit: Tensor, options: Tensor) -> tuple[Tensor, Tensor]:
    """For each spot, whether it lies on a thin thing, and that one's parallax if it is sure, else 0."""
    x, y = places.T.contiguous()
    across, down = x[:, None] - x, y[:, None] - y
    apart = across.square_().addcmul_(down, down)
    along = F.threshold(apart, _BESIDE_PX**2, torch.inf, inplace=True).lt_(_ALONG_PX**2)
    support = (along @ (dilate(fit[None, None], (1, 3))[0, 0] + 0.05 * fit)).float()
    votes, best = support.max(1, keepdim=True)
    found, voters = options[best], (along @ is_spot.float()).float()
    beyond_chance = votes - 2 * support.mean(1, keepdim=True)
    own = dilate(fit[None, None], (1, _WIDEST_PX))[0, 0].gather(1, best)
    is_thin = (own > 0) & (beyond_chance > (_MIN_SHARE * voters).clamp(min=_MIN_VOTES))
    rival = (support * ((options - found).abs() > 0.1 * found)).amax(1, keepdim=True)
    is_sure = (beyond_chance > _SURE_SHARE * voters) & (rival < 0.8 * votes) & (fit.gather(1, best) > 0)
    return is_thin, found * is_sure
