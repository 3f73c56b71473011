"""Smooth shafts that lie along the rows. Any disparity fits them, and the network gives the tissue's."""

from torch import Tensor

from surgical_perception.camera.field import dilate
from surgical_perception.camera.image import redness
from surgical_perception.perception.stages.photometry import Comparison, coarse_mean
from surgical_perception.perception.stages.view import View

_CELL_PX = 4
_LENGTH = 17  # in cells, over which it must be smooth
_SPREAD = (13, 5)  # from its level shading to its flat middle, and to its rim
_TIMES_STEEPER = 40
_GREY = 0.04  # Tissue is redder.


def level_shafts(view: View, seen: Comparison) -> Tensor:
    """1 on them, at a quarter of the comparison's size."""
    along, across = (coarse_mean(x.square(), _CELL_PX) for x in (seen.slope, seen.rise))
    is_level = across > _TIMES_STEEPER * dilate(along, (1, _LENGTH)) + 1e-5
    is_grey = redness(view.colour((along.shape[2], along.shape[3]))) < _GREY
    return dilate((is_level & is_grey).float(), _SPREAD) * is_grey
