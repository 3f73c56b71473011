"""The CMMCAN paper's protocol: stills under known homographies, with noise, blur and uneven light."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from surgical_perception.perception.homographies import through
from surgical_perception.perception.matches import Matches

WIDTH, HEIGHT = 320, 256
CONDITIONS = ("clean", "noise 20", "noise 45", "blur 3", "blur 5", "uneven light")
IN_THE_MEAN = ("clean", "noise 20", "noise 45", "blur 5", "uneven light")
_CORNERS = np.array([[0, 0], [WIDTH - 1, 0], [WIDTH - 1, HEIGHT - 1], [0, HEIGHT - 1]], np.float32)
_MAX_SHIFT_PX, _MAX_ROLL_DEGREES = 48, 20
_CORRECT_PX, _CELL_PX = 3, 16


@dataclass(frozen=True)
class WarpedPair:
    a: np.ndarray
    b: np.ndarray
    homography: np.ndarray
    shared_cells: np.ndarray  # Which 16 px squares of a show tissue that b shows too.


@dataclass(frozen=True)
class HomographyScore:
    matches: float
    precision: float  # The share of matches within 3 px.
    recall: float  # The share of shared squares that hold such a match.
    ransac_auc_1px: float
    ransac_auc_5px: float
    dlt_auc_1px: float
    dlt_auc_5px: float


def warped_pairs(
    stills: Sequence[np.ndarray], condition: str, warps: int, seed: int = 0
) -> Iterator[WarpedPair]:
    """Every condition sees the same warps."""
    for index in range(len(stills) * warps):
        random = np.random.default_rng([seed, index])
        a = cv2.resize(stills[index // warps], (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
        roll = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), random.uniform(-1, 1) * _MAX_ROLL_DEGREES, 1)
        corners = (_CORNERS + random.uniform(-1, 1, (4, 2)) * _MAX_SHIFT_PX) @ roll[:, :2].T + roll[:, 2]
        homography = cv2.getPerspectiveTransform(_CORNERS, corners.astype(np.float32))
        b = cv2.warpPerspective(a, homography, (WIDTH, HEIGHT))
        returned = cv2.warpPerspective(b, np.linalg.inv(homography), (WIDTH, HEIGHT)).max(axis=2) > 30
        shared = returned.reshape(-1, _CELL_PX, WIDTH // _CELL_PX, _CELL_PX).mean(axis=(1, 3)) > 0.9
        yield WarpedPair(degraded(a, condition, random), degraded(b, condition, random), homography, shared)


def degraded(image: np.ndarray, condition: str, random: np.random.Generator) -> np.ndarray:
    kind, _, amount = condition.partition(" ")
    values: np.ndarray = image.astype(np.float32)
    if kind == "noise":
        values = values + random.normal(0, int(amount), image.shape)
    elif kind == "blur":
        side = int(amount)
        line: np.ndarray = np.zeros((side, side), np.float32)
        line[side // 2] = 1
        line = cv2.warpAffine(
            line, cv2.getRotationMatrix2D((side // 2,) * 2, random.uniform(0, 180), 1), (side,) * 2
        )
        values = cv2.filter2D(values, -1, line / line.sum())
    elif kind == "uneven":
        gain = cv2.resize(
            random.uniform(0.35, 1.4, (3, 3)), image.shape[1::-1], interpolation=cv2.INTER_CUBIC
        )
        values = 255 * (values / 255) ** random.uniform(0.7, 1.4) * gain[..., None]
    return values.round().clip(0, 255).astype(np.uint8)


def score_homographies(results: Sequence[tuple[WarpedPair, Matches]]) -> HomographyScore:
    rows = []
    for pair, matches in results:
        a, b = matches.points_a, matches.points_b
        correct = np.linalg.norm(through(pair.homography, a) - b, axis=1) < _CORRECT_PX
        covered = np.zeros_like(pair.shared_cells)
        covered[tuple((a[correct, ::-1] // _CELL_PX).astype(int).T)] = True
        row = [
            len(a),
            correct.sum() / max(len(a), 1),
            covered[pair.shared_cells].sum() / max(pair.shared_cells.sum(), 1),
        ]
        for solve in (_by_ransac, _by_weighted_dlt):
            estimate = solve(matches) if len(a) >= 4 else None
            error = np.inf
            if estimate is not None:
                error = np.linalg.norm(
                    through(estimate, _CORNERS) - through(pair.homography, _CORNERS), axis=1
                ).mean()
            # The area under the curve of recall against error is the mean of this.
            row += [np.fmax(1 - error / limit_px, 0) for limit_px in (1, 5)]
        rows.append(row)
    return HomographyScore(*np.mean(rows, axis=0).tolist())


def _by_ransac(matches: Matches) -> np.ndarray | None:
    return cv2.findHomography(matches.points_a, matches.points_b, cv2.USAC_MAGSAC, _CORRECT_PX)[0]


def _by_weighted_dlt(matches: Matches) -> np.ndarray:
    to_unit = np.array([[2 / WIDTH, 0, -1], [0, 2 / WIDTH, -HEIGHT / WIDTH], [0, 0, 1]])
    a, b = through(to_unit, matches.points_a), through(to_unit, matches.points_b)
    a = np.column_stack([a, np.ones(len(a))]) * np.sqrt(matches.scores)[:, None]
    system = np.block([[a, 0 * a, -b[:, :1] * a], [0 * a, a, -b[:, 1:] * a]])
    return np.linalg.inv(to_unit) @ np.linalg.eigh(system.T @ system)[1][:, 0].reshape(3, 3) @ to_unit
