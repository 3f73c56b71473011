"""The tracker's work on the device for one frame."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surgical_perception.camera.eye import Eyes, prepare_eyes
from surgical_perception.camera.field import dilate, erode
from surgical_perception.camera.image import to_grey
from surgical_perception.networks.cmmcan import Cmmcan, Features
from surgical_perception.networks.cmmcan.ofr import Level
from surgical_perception.perception import dense, patches
from surgical_perception.perception.overlay import burnt_in
from surgical_perception.perception.probe import probe_of

KEPT = 12  # For the next frame: the grey image at two sizes, the anchors, and nine of features.
_FINE_PX = 640  # Patches are compared at this size, whatever the network sees.
_MIN_LOGIT = 1.5  # Of a step being within 1 px. A track that ends is better than one that slides.
_MIN_CORNER = 2e-5


class TrackerFrame(nn.Module):
    """Every slot of `tracks` and every candidate is computed, used or not, so that shapes never change."""

    def __init__(self, network: Cmmcan, working_px: int) -> None:
        super().__init__()
        self.network, self.working_px = network, working_px

    def forward(
        self,
        left: Tensor,
        right: Tensor | None,
        left_map: Tensor | None,
        right_map: Tensor | None,
        tracks: Tensor,
        *before: Tensor,
    ) -> tuple[Tensor, ...]:
        """`tracks` (slots, 3) are x and y in the frame before, and the age there: -1 if unused.

        Gives a row for each slot and then each candidate: x, y, a score that is 0 if it is lost, and x and y
        in the right eye. Then come the rig's probe, the rectified image, and what the next frame needs.
        """
        raws, maps = ([left], [left_map]) if right is None else ([left, right], [left_map, right_map])
        eyes, fines, greys, clears = self._prepare(raws, maps)
        fine, grey, clear, size = fines[:1], greys[:1], clears[:1], fines.shape[2:]
        both = self.network.encode(greys)
        features = both.split()[0] if len(raws) == 2 else both
        earlier = Features(list(before[3:8]), list(before[8:])) if before else None
        onwards, across = self._match(earlier, features, both)

        points = dense.moved(tracks[:, :2], left.shape, size)
        if onwards:
            fine_before, grey_before, anchors = before[:3]
            clear = clear * (1 - burnt_in(torch.cat([grey, grey_before])))
            templates = patches.cut(fine_before, points)
            points, scores = _follow(onwards, points, templates, fine, clear)
            scores = scores * (tracks[:, 2] >= 0)
            # Steps from frame to frame add up their errors; the track's first patch takes them out again.
            anchors = torch.where(tracks[:, 2, None, None] == 0, templates, anchors)
            points = patches.refine(anchors, fine, points, steps=3, likeness=0.85, reach_px=3)
        else:
            scores, anchors = torch.zeros_like(tracks[:, 0]), patches.cut(fine, points)
        points, scores = _with_candidates(points, scores, size, grey, clear)

        in_right, extras = torch.full_like(points, torch.nan), []
        if across:
            found, sure = _follow(across, points, patches.cut(fine, points), fines[1:], clears[1:])
            in_right = torch.where(sure[:, None] > 0, dense.moved(found, size, left.shape), torch.nan)
            extras.append(probe_of(across, eyes.field[:1], left.shape))
        if left_map is not None:
            extras.append(eyes.image)
        rows = torch.cat([dense.moved(points, size, left.shape), scores[:, None], in_right], dim=1)
        return rows, *extras, fine, grey, anchors, *features.stages, *features.descriptors

    def _prepare(self, raws: list[Tensor], maps: list[Tensor | None]) -> tuple[Eyes, Tensor, Tensor, Tensor]:
        """Also each eye in grey for patches and for the network, and where it is clear."""
        size, fine_size = (
            dense.working_size(raws[0].shape[0], raws[0].shape[1], px)
            for px in (self.working_px, max(self.working_px, _FINE_PX))
        )
        eyes = prepare_eyes(raws, maps, fine_size)
        small = eyes.small
        if size != fine_size:
            small = F.interpolate(small, size, mode="bilinear", antialias=True)
        greys = to_grey(small)
        return eyes, to_grey(eyes.small), greys, dense.on_tissue(small, greys, eyes.field)

    def _match(
        self, earlier: Features | None, left: Features, eyes: Features
    ) -> tuple[Level | None, Level | None]:
        """From the earlier frame to this one, and from the left eye to the right, as one batch."""
        if left is eyes:
            return earlier and self.network.match(earlier, left.descriptors).levels[-1], None
        rig = torch.arange(2.0, device=left.stages[0].device).view(2, 1, 1, 1)
        if not earlier:
            return None, self.network.match(left, eyes.split()[1].descriptors, rig[1:]).levels[-1]
        starts = Features(
            *([torch.cat(x) for x in zip(*part, strict=True)] for part in zip(earlier, left, strict=True))
        )
        level = self.network.match(starts, eyes.descriptors, rig).levels[-1]
        return Level(*(x[:1] for x in level)), Level(*(x[1:] for x in level))


def _with_candidates(
    points: Tensor, scores: Tensor, size: tuple[int, ...], grey: Tensor, clear: Tensor
) -> tuple[Tensor, Tensor]:
    """The tracks, followed by about three corners for each slot."""
    cell = max(2, round((clear.numel() / (3 * len(points))) ** 0.5))
    # A candidate beside a track would be that track again.
    taken = dilate(_marked(points, scores, size, clear), (cell + 1) // 2 * 2 + 1)
    corners = patches.corner_strength(grey)
    corners = corners * (corners >= dilate(corners, 3)) * erode(clear, 5) * (taken == 0)
    strength, cells = dense.best_per_cell(corners, cell)
    return (
        torch.cat([points, dense.moved(cells, corners.shape[2:], size)]),
        torch.cat([scores, torch.where(strength > _MIN_CORNER, strength / (strength + 1e-3), 0)]),
    )


def _marked(points: Tensor, values: Tensor, size: tuple[int, ...], like: Tensor) -> Tensor:
    """A map shaped `like`, above 0 where a point of an image of `size` has a value."""
    height, width = like.shape[2:]
    x, y = dense.moved(points, size, (height, width)).nan_to_num().round().long().unbind(1)
    index = y.clamp(0, height - 1) * width + x.clamp(0, width - 1)
    return torch.zeros_like(like).flatten().index_add(0, index, values).view_as(like)


def _follow(
    level: Level, points: Tensor, templates: Tensor, fine: Tensor, clear: Tensor
) -> tuple[Tensor, Tensor]:
    """Where the points are in the other view, and how surely: 0 if hidden, unsure or not on tissue."""
    size, (height, width) = fine.shape[2:], level.flow.shape[2:]
    flow, logits = dense.at_points(torch.cat([level.flow, level.logits], dim=1), points, size).split(2, dim=1)
    guess = points + dense.scaled(flow, (2 * height, 2 * width), size)
    found = patches.refine(templates, fine, guess, steps=2, likeness=0.7, reach_px=1.5)
    kept = (logits[:, 0] > _MIN_LOGIT) & (dense.at_points(clear, found, size)[:, 0] > 0.5)
    return found, logits[:, 0].sigmoid() * kept
