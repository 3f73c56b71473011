"""Which image files of two eyes belong together. Order alone would slip after a lost file."""

import logging
import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from surgical_perception.errors import UserError

_log = logging.getLogger(__name__)


def paired_files(left: list[Path], right: list[Path]) -> tuple[list[Path], list[Path]]:
    """The files that have a partner: by name, else by number, else by the time in their names."""
    best: list[tuple[Path, Path]] = []
    keys: tuple[Callable[[Path], object], ...] = (_plain_name, _plain_stem, _numbers, _last_number)
    for key in keys:
        ours, theirs = _by_unique(key, left), _by_unique(key, right)
        best = max(best, [(file, theirs[name]) for name, file in ours.items() if name in theirs], key=len)
    if 2 * len(best) < min(len(left), len(right)):
        best = max(best, _by_time(left, right), key=len)
    if not best and len(left) == len(right) == 1:
        best = [(left[0], right[0])]
    if not best:
        raise UserError(
            f"no image in {left[0].parent} has a partner in {right[0].parent.name}, as {left[0].name} and "
            f"{right[0].name} show; give the two images of a pair the same number"
        )
    note_left_out(len(left) + len(right) - 2 * len(best), left[0].parent.parent)
    return [pair[0] for pair in best], [pair[1] for pair in best]


def _by_unique(key: Callable[[Path], object], files: list[Path]) -> dict[object, Path]:
    names = [key(file) for file in files]
    counts = Counter(names)
    return {name: file for name, file in zip(names, files, strict=True) if counts[name] == 1 and name != ()}


def _plain_name(file: Path) -> str:
    return _plain_stem(file) + file.suffix.lower()


def _plain_stem(file: Path) -> str:
    return re.sub("left|right", "", file.stem.lower())


def _numbers(file: Path) -> tuple[int, ...]:
    return tuple(map(int, re.findall("[0-9]+", file.stem)))


def _last_number(file: Path) -> tuple[int, ...]:
    return _numbers(file)[-1:]


def _by_time(left: list[Path], right: list[Path]) -> list[tuple[Path, Path]]:
    """For names such as 1699999999.033.png, where each eye was stamped by its own process."""
    ours, theirs = _stamped(left), _stamped(right)
    gaps = sorted(later[0] - earlier[0] for earlier, later in pairwise(ours))
    reach = gaps[len(gaps) // 4] / 2 if gaps else 0  # Half a period. Lost frames lengthen some gaps.
    pairs, next_right = [], 0
    for time, file in ours:
        while next_right < len(theirs) and theirs[next_right][0] <= time - reach:
            next_right += 1
        if next_right < len(theirs) and theirs[next_right][0] < time + reach:
            pairs.append((file, theirs[next_right][1]))
            next_right += 1
    return pairs


def _stamped(files: list[Path]) -> list[tuple[float, Path]]:
    stamps = {file: re.search(r"[0-9]{9,}(\.[0-9]+)?", file.stem) for file in files}
    return sorted((float(stamp[0]), file) for file, stamp in stamps.items() if stamp)


def note_left_out(count: int, folder: Path) -> None:
    if count:
        _log.warning(f"left out {count} image(s) in {folder} with no partner in the other eye")
