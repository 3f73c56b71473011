"""The image size and the unit of length, where a file leaves them open and only one reading is sane."""

from collections.abc import Sequence

import numpy as np

from surgical_perception.camera.calibration import Matrix
from surgical_perception.camera.calibration_files.record import Size

# Under a sixth, so that no size fits together with its half or its double.
_MAX_OFF_CENTRE = 0.14
_SURELY_METRES = 0.05  # no rig's baseline is this few mm, cm or chessboard squares
# An endoscope's 4 to 6 mm are under 3.5 in cm, or in squares of 2 mm or more. Squares of 1 mm are mm.
_SURELY_MILLIMETRES = (3.5, 8.0)
_XI_SIZE = (1280, 1024)


def fits(size: Size, camera_matrices: Sequence[Matrix]) -> bool:
    return _off_centre(size, camera_matrices) <= _MAX_OFF_CENTRE


def in_order(sides: Size, camera_matrices: Sequence[Matrix]) -> Size:
    """Width and height, from a pair that may be NumPy's height and width."""
    wide, tall = (max(sides), min(sides)), (min(sides), max(sides))
    # Endoscopes' images are wide, so a tall one must fit much better.
    return tall if 2 * _off_centre(tall, camera_matrices) < _off_centre(wide, camera_matrices) else wide


def size_of_an_xi(K: Matrix, T: Matrix) -> Size | None:
    """SCARED and EndoVis may state no size, but their da Vinci Xi is known by its numbers."""
    (fx, _, cx), (_, _, cy), _ = K
    like_an_xi = 900 < fx < 1300 and 500 < cx < 780 and 440 < cy < 580 and 3.5 < np.linalg.norm(T) < 5
    return _XI_SIZE if like_an_xi else None


def metres_per_unit(baseline: float) -> float | None:
    if baseline < _SURELY_METRES:
        return 1.0
    return 0.001 if _SURELY_MILLIMETRES[0] <= baseline <= _SURELY_MILLIMETRES[1] else None


def _off_centre(size: Size, camera_matrices: Sequence[Matrix]) -> float:
    """As a share of the side. The eyes' principal points lie to either side, so their mean is taken."""
    centre = np.mean([K[:2, 2] for K in camera_matrices], axis=0)
    return float(np.abs((centre + 0.5) / np.maximum(size, 1) - 0.5).max())
