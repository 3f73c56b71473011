"""Disparity: CMMCAN matches the eyes in two dimensions, and the images refine that at a finer size."""

from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.camera.disparity import MAX_DEPTH_M
from surgical_perception.camera.field import dilate
from surgical_perception.camera.limits import FINE_PX
from surgical_perception.camera.resample import enlarge, enlarge_nearest, halve, sample_at
from surgical_perception.camera.working_size import working_size
from surgical_perception.networks.cmmcan import Cmmcan, Features
from surgical_perception.networks.cmmcan.layers import cell_centres
from surgical_perception.networks.cmmcan.ofr import Level
from surgical_perception.perception.checks.probe import GRID, SURE_LOGIT
from surgical_perception.perception.stages.level_shafts import level_shafts
from surgical_perception.perception.stages.masks import Masks
from surgical_perception.perception.stages.photometry import coarse_mean, compare, local_mean, polish
from surgical_perception.perception.stages.sizes import Size, cell_indices, rescale_vectors
from surgical_perception.perception.stages.thin import with_thin_things
from surgical_perception.perception.stages.view import View
from surgical_perception.perception.stages.warm_start import Warmth, match_warmly

_MIN_CHANCE, _MIN_CHANCE_AROUND = 0.3, 0.5  # Of being visible and within 3 px at the working size.
_NETWORK_ERROR_PX = 0.13  # on clean images, at the working size
_MIN_BURNT_OUT = 0.3  # Of being within 1 px.
_PATTERN_SHARE, _PATTERN_CHANCE = 0.33, 0.35
_VOUCHED_CELLS = 4
_VERTICAL_CELLS = 4  # A rig's vertical error is smooth, so what varies faster than this is noise.
_EDGE_PX = 0.6  # A blend that is this far from its nearest pixel is across an edge.


class Geometry(NamedTuple):
    """In the input's pixels. It travels as one tensor."""

    depth_times_parallax: Tensor  # in metres
    at_infinity: Tensor  # the disparity there
    min_confidence: Tensor


class Disparity(NamedTuple):
    """In the input's pixels. The first two are at the fine size, and the third at half the working size."""

    parallax: Tensor  # (1, 1, h, w), NaN where unknown
    vertical: Tensor  # the flow in y
    within_1px: Tensor  # a logit
    probe: Tensor  # the flow on the checks' grid (24, 32, 2), NaN where it is unsure


class StereoStage(nn.Module):
    def __init__(self, network: Cmmcan, working_px: int) -> None:
        super().__init__()
        self.network, self.working_px = network, working_px

    def forward(
        self, left: View, right: View, masks: Masks, geometry: Geometry, warmth: Warmth | None
    ) -> tuple[Disparity, Features, Warmth | None]:
        """Also the left eye's features."""
        size = working_size(left.shape, self.working_px)
        fine = working_size(left.shape, max(self.working_px, FINE_PX))
        is_rig = torch.ones_like(geometry.at_infinity).view(1, 1, 1, 1)
        ours, theirs = self._encode(left, right, size)
        level, warmth = match_warmly(self.network, ours, theirs.descriptors, is_rig, warmth)
        if size != fine and warmth and _is_a_pattern(warmth):
            larger = self._encode(left, right, size := fine)
            level, warmth = self.network.match(larger[0], larger[1].descriptors, is_rig).levels[-1], None
        flow = self.network.dense_flow(level._replace(flow=level.flow[:, :1]))
        known, in_both = _known(level, masks, right, geometry.min_confidence)

        with torch.autocast(flow.device.type, enabled=False):
            across = _enlarge_keeping_edges(flow * (fine[1] / size[1]), fine)
            vertical = enlarge(coarse_mean(level.flow[:, 1:], _VERTICAL_CELLS) * (fine[0] / size[0]), fine)
            greys = left.grey(fine), right.grey(fine)
            seen = compare(*greys, torch.cat([across, vertical], dim=1))
            step, seen = polish(seen, _NETWORK_ERROR_PX * fine[1] / size[1])
            to_input = left.shape[1] / fine[1]
            at_infinity = geometry.at_infinity / to_input
            parallax = -at_infinity - across - step
        parallax = with_thin_things(parallax, left, seen, in_both) * to_input

        known = known * (1 - enlarge_nearest(level_shafts(left, seen), known.shape[2:]))
        known = enlarge_nearest(known, fine) > 0

        # If most seems far, the calibration is at fault: the check withholds depth, and the matches stay.
        least_px = geometry.depth_times_parallax / MAX_DEPTH_M
        is_far = parallax[..., ::8, ::8] < least_px
        mostly_far = 2 * (is_far & known[..., ::8, ::8]).sum() > known[..., ::8, ::8].sum()
        known = known & (parallax > torch.where(mostly_far, -torch.inf, least_px))
        found = Disparity(
            torch.where(known, parallax, torch.nan),
            vertical * (left.shape[0] / fine[0]),
            level.logits[:, :1],
            _probe(level, masks.field, size, left.shape),
        )
        return found, ours, warmth

    def _encode(self, left: View, right: View, size: Size) -> tuple[Features, Features]:
        return self.network.encode(torch.cat([left.grey(size), right.grey(size)])).split()


def _is_a_pattern(warmth: Warmth) -> bool:
    """Much fits, but the match over all pairs had many choices, as on a chessboard. Finer detail decides."""
    chances, coarse = halve(warmth.chances), warmth.start.logits[:, 1:].sigmoid()
    is_much = warmth.warm_frames == 0 and chances.mean() > _PATTERN_SHARE
    return bool(is_much and (coarse * chances).sum() < _PATTERN_CHANCE * chances.sum())


def _known(level: Level, masks: Masks, right: View, min_confidence: Tensor) -> tuple[Tensor, Tensor]:
    """At half the working size: where the match holds, and 1 where both eyes see the scene."""
    cells = height, width = level.flow.shape[2:]
    size = 2 * height, 2 * width
    targets = (cell_centres(height, width, 2, level.flow.device) + level.flow).permute(0, 2, 3, 1)
    measurable = enlarge_nearest(masks.measurable(right), cells) > 0
    in_both = measurable & (sample_at(dilate(right.field(speckle_counts=True), 7), targets, size) > 0.3)
    confidence, chance = level.logits.sigmoid().split(1, dim=1)
    # A doubtful cell among sure ones is mostly right; a hopeful one among doubtful ones is not.
    known = in_both & (chance > _MIN_CHANCE) & (local_mean(chance, 4) > _MIN_CHANCE_AROUND)
    # Where the rig's vertical error pushes a few rows out of the other eye, the rows beside them vouch.
    outside = (targets[:, None, ..., 1] - (size[0] - 1) / 2).abs() > size[0] / 2 - 3
    beside = dilate(known.float(), (2 * _VOUCHED_CELLS + 1, 1)) > 0
    # A burnt-out patch has nothing to match but its outline, which a shaft has and a highlight has not.
    least = torch.maximum(min_confidence, enlarge_nearest(masks.burnt_out, cells) * _MIN_BURNT_OUT)
    return (known & (confidence > least)) | (measurable & outside & beside), (in_both & ~outside).float()


def _probe(level: Level, field: Tensor, size: Size, shape: Size) -> Tensor:
    found = F.interpolate(torch.cat([level.flow, level.logits], dim=1), GRID, mode="bilinear")
    found = found[0].permute(1, 2, 0)
    sure = (found[..., 3] > SURE_LOGIT) & (F.interpolate(field, GRID, mode="nearest-exact")[0, 0] > 0)
    return torch.where(sure[..., None], rescale_vectors(found[..., :2], size, shape), torch.nan)


def _enlarge_keeping_edges(plane: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Bilinear on surfaces. At an edge it takes the nearest, for a blend would float in the air."""
    if plane.shape[2:] == shape[:2]:
        return plane
    smooth, nearest = enlarge(plane, shape), enlarge_nearest(plane, shape)
    blend = smooth.sub_(nearest).nan_to_num_(0)
    return blend.sub_(F.hardshrink(blend, _EDGE_PX)).add_(nearest)


def in_right_eye(found: Disparity, geometry: Geometry, points: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Where points (N, 2) of the left image of `shape` lie in the right one. NaN where that is unsure."""
    parallax, vertical, logit = (
        x.flatten()[cell_indices(points, shape, x)]
        for x in (found.parallax, found.vertical, found.within_1px)
    )
    flow = torch.stack([-parallax - geometry.at_infinity, vertical + 0 * parallax], dim=-1)
    return torch.where(logit[:, None] > 0, points + flow, torch.nan)


def full_size_maps(
    found: Disparity, geometry: Geometry, shape: tuple[int, ...], names: Collection[str]
) -> dict[str, Tensor]:
    """Those of depth, disparity and confidence that are named."""
    maps = {}
    if "depth" in names or "disparity" in names:
        parallax = _enlarge_keeping_edges(found.parallax, shape)[0, 0]
    if "depth" in names:
        maps["depth"] = geometry.depth_times_parallax / parallax
    if "disparity" in names:
        maps["disparity"] = parallax + geometry.at_infinity
    if "confidence" in names:
        chance = enlarge(found.within_1px.sigmoid(), found.parallax.shape[2:])
        maps["confidence"] = enlarge_nearest((chance + 0 * found.parallax).nan_to_num_(), shape)[0, 0]
    return maps
