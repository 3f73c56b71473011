"""Follows the tracks into a frame, and offers corners to start new ones at."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from surgical_perception.camera.field import dilate, erode
from surgical_perception.camera.limits import FINE_PX
from surgical_perception.camera.working_size import working_size
from surgical_perception.networks.cmmcan import Cmmcan, Features
from surgical_perception.networks.cmmcan.layers import window_offsets
from surgical_perception.perception.stages import patches
from surgical_perception.perception.stages.overlay import burnt_in
from surgical_perception.perception.stages.sizes import (
    at_points,
    best_per_cell,
    cell_indices,
    rescale_points,
    rescale_vectors,
)
from surgical_perception.perception.stages.view import View
from surgical_perception.perception.stages.warm_start import Warmth, match_warmly

_FINEST = 2  # The network stops at 1/8: the patches do the work of its finer levels.
_SURE_LOGIT = 2.5  # Of a step being within 3 px. A track that ends is better than one that slides.
_ALIKE, _THE_SAME = 0.6, 0.85  # correlations of patches
_DETAIL_OVER_NOISE = 0.4  # Noise alone gives a patch about 0.25 of detail for each 1 of unlikeness.
_MIN_DETAIL = 0.002
_MIN_CORNER = 2e-5
_AROUND_PX = 24  # The flow this far from a point tells how the tissue there turns and stretches.
_MAX_DOUBT, _LEAST_DOUBT = 6.0, 0.25  # in all, and for a frame that does not pin the track down
_SHEAR_FADES = 0.05  # a frame, so that errors in the shape do not add up


class TrackState(NamedTuple):
    """Of the frame before, and for each slot."""

    features: Features
    warmth: Warmth | None
    grey: Tensor
    fine: Tensor
    first_patches: Tensor
    shapes: Tensor  # (slots, 2, 2): how that patch is turned and stretched now
    doubt: Tensor  # (slots,): it adds up over the frames that do not look like the first patch


class Motion(NamedTuple):
    features: Features
    flow: Tensor | None  # from the frame before, in shares of the image's sides
    logits: Tensor | None
    warmth: Warmth | None = None


class Followed(NamedTuple):
    """A row for each slot, and then for each candidate."""

    points: Tensor  # (N, 2), in the image's pixels
    scores: Tensor  # 0 if it is lost


class TrackStage(nn.Module):
    """Every slot and every candidate is computed, used or not, so that shapes never change."""

    def __init__(self, network: Cmmcan, working_px: int) -> None:
        super().__init__()
        self.network, self.working_px = network, working_px

    def motion(self, view: View, before: TrackState | None, encoded: Features | None) -> Motion:
        """`encoded` is of this view, if another stage has that. It serves if it is of the right size."""
        size = height, width = working_size(view.shape, self.working_px)
        if not encoded or encoded.stages[0].shape[2:] != (height // 2, width // 2):
            encoded = self.network.encode(view.grey(size), _FINEST)
        features = Features(encoded.stages, encoded.descriptors[_FINEST - 4 :])
        if before is None:
            return Motion(features, None, None)
        level, warmth = match_warmly(self.network, before.features, features.descriptors, None, before.warmth)
        x, y = level.flow.split(1, dim=1)
        return Motion(features, torch.cat([x / width, y / height], dim=1), level.logits[:, 1:], warmth)

    def forward(
        self, view: View, motion: Motion, tissue: Tensor, slots: Tensor, before: TrackState | None
    ) -> tuple[Followed, TrackState]:
        """`slots` (slots, 3) are x and y in the frame before, and the age there: -1 if unused."""
        size = working_size(view.shape, max(self.working_px, FINE_PX))
        fine, grey = view.grey(size), view.grey((2 * tissue.shape[2], 2 * tissue.shape[3]))
        points = rescale_points(slots[:, :2], view.shape, size)
        unchanged = torch.eye(2, device=points.device).expand(len(points), 2, 2)
        if before is None or motion.flow is None or motion.logits is None:
            scores = doubt = torch.zeros_like(slots[:, 0])
            firsts, shapes = points.new_zeros(len(points), patches.SIDE**2), unchanged.contiguous()
        else:
            tissue = tissue * (1 - burnt_in(torch.cat([grey, before.grey])))
            with torch.autocast(points.device.type, enabled=False):
                lasts, is_new = patches.sample_patches(before.fine, points, unchanged), slots[:, 2] == 0
                points, change, logits = _step(motion.flow, motion.logits, points, size)
                step = patches.align(lasts, fine, points, change, 1, least=0.7, reach_px=1.5)
                # Steps from frame to frame add up their errors; the track's first patch takes them out again.
                firsts = torch.where(is_new[:, None], lasts, before.first_patches)
                shapes = torch.where(is_new[:, None, None], unchanged, before.shapes)
                shapes = patches.composed(change, shapes)
                whole = patches.align(firsts, fine, step.points, shapes, 2, least=_ALIKE, reach_px=3)
            points = whole.points
            shapes = torch.lerp(whole.shapes, _without_shear(whole.shapes), _SHEAR_FADES)
            is_same = whole.fits & (whole.likeness > _THE_SAME)
            doubted = before.doubt + (1 - whole.likeness).clamp(min=_LEAST_DOUBT)
            is_pinned = is_same & (whole.detail > _DETAIL_OVER_NOISE * (1 - whole.likeness) + _MIN_DETAIL)
            doubt = torch.where(is_pinned, 0.9 * before.doubt, doubted) * ~is_new
            is_sure_step = (logits > _SURE_LOGIT) & (step.likeness > _ALIKE)
            follows = is_sure_step | (is_same & step.fits & (logits > 1))
            on_tissue = at_points(tissue, points, size)[:, 0] > 0.5
            kept = (slots[:, 2] >= 0) & follows & on_tissue & (doubt < _MAX_DOUBT)
            scores = kept * whole.likeness.clamp(0.3, 1) * (1 - doubt / _MAX_DOUBT)
        state = TrackState(motion.features, motion.warmth, grey, fine, firsts, shapes, doubt)
        points, scores = _with_candidates(points, scores, size, grey, tissue)
        return Followed(rescale_points(points, size, view.shape), scores), state


def _without_shear(shapes: Tensor) -> Tensor:
    """The nearest turn and zoom."""
    cos, sin = (shapes[:, 0, 0] + shapes[:, 1, 1]) / 2, (shapes[:, 1, 0] - shapes[:, 0, 1]) / 2
    return torch.stack([cos, -sin, sin, cos], dim=1).view(-1, 2, 2)


def _step(
    flow: Tensor, logits: Tensor, points: Tensor, size: tuple[int, ...]
) -> tuple[Tensor, Tensor, Tensor]:
    """Where the flow takes the points, how it turns and stretches their surroundings, and how surely."""
    # The point's four neighbours and itself: above, left, centre, right, below.
    offsets = window_offsets(1, points.device).T * _AROUND_PX
    places = (points[:, None] + torch.cat([offsets[1:2], offsets[3:6], offsets[7:8]])).flatten(0, 1)
    inside = torch.stack([places[:, axis].clamp(4, size[1 - axis] - 5) for axis in (0, 1)], dim=1)
    values = at_points(torch.cat([flow, logits], dim=1), inside, size).view(len(points), 5, 3)
    above, left, centre, right, below = rescale_vectors(values[..., :2], (1, 1), size).unbind(1)
    slopes = torch.stack([right - left, below - above], dim=2) / (2 * _AROUND_PX)
    # Across an edge in the flow, the slope is not the tissue's.
    bent = (right + left - 2 * centre).norm(dim=1) + (above + below - 2 * centre).norm(dim=1)
    slopes = slopes.clamp(-0.25, 0.25) * (bent < 4)[:, None, None]
    return points + centre, torch.eye(2, device=points.device) + slopes, values[:, 2, 2]


def _with_candidates(
    points: Tensor, scores: Tensor, size: tuple[int, ...], grey: Tensor, tissue: Tensor
) -> tuple[Tensor, Tensor]:
    """The tracks, followed by about three corners for each slot."""
    cell = max(2, round((tissue.numel() / (3 * len(points))) ** 0.5))
    marked = torch.zeros_like(tissue).flatten().index_add(0, cell_indices(points, size, tissue), scores)
    # A candidate beside a track would be that track again.
    taken = dilate(marked.view_as(tissue), (cell + 1) // 2 * 2 + 1)
    corners = patches.corner_strength(grey)
    corners = corners * (corners >= dilate(corners, 3)) * erode(tissue, 5) * (taken == 0)
    strength, cells = best_per_cell(corners, cell)
    return (
        torch.cat([points, rescale_points(cells, corners.shape[2:], size)]),
        torch.cat([scores, torch.where(strength > _MIN_CORNER, strength / (strength + 1e-3), 0)]),
    )
