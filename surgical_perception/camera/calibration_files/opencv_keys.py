"""The many names under which scripts save what OpenCV's calibration returns."""

import re
from collections.abc import Iterator
from typing import Any

from surgical_perception.errors import UserError

# In lower case, without what is neither a letter nor a digit.
_MATRICES = {
    "K": "k|m|cm|mtx|kk|cam(era)?mat(rix)?|intrinsics?(matrix)?|matrix",
    "D": "d|kc|dc|dist(ortion)?(co?eff?s?|coefficients?)?",
    "R": "r|om|rvec|rmat|rot(ation)?(mat|matrix|vector)?|rect(ification)?(matrix)?",
    "T": "t|tvec|trans(lation)?(vec|vector|matrix)?",
    "P": "p|proj(ection)?(mat|matrix)?",
    "size": "(image|img|im|frame)?(size|shape)|resolution",
}
_SCALARS = {
    "width": "(image|img|frame|camera)?(size)?width",
    "height": "(image|img|frame|camera)?(size)?height",
    "units": "units?",
    "baseline_mm": "baselinemm",
    "distortion_model": "distortionmodel",
}
_PATTERNS = {
    quantity: re.compile(
        rf"(?:stereo)?(?:(?:cam|camera)?(?P<before>left|right)|cam(?:era)?(?P<number>[012]))?"
        rf"(?:{names})(?P<after>left|right|[lr012])?"
    )
    for quantity, names in {**_MATRICES, **_SCALARS}.items()
}
_GROUP = re.compile(r".*?(left|right).*|cam(?:era)?([012lr])")
_EYES = {"left": "1", "l": "1", "right": "2", "r": "2"}


def canonical_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Under names such as K1, D2, R and width: 1 ends the left eye's, and 2 the right eye's."""
    found = list(_entries(fields, ""))
    from_zero = any(quantity == "K" and eye == "0" for quantity, eye, _, _ in found)
    eyes = {**_EYES, "0": "1", "1": "2", "2": "3"} if from_zero else _EYES
    if not any(quantity in ("K", "P") for quantity, _, _, _ in found):
        return {}
    values: dict[str, Any] = {}
    keys: dict[str, str] = {}
    for quantity, eye, key, value in found:
        name = quantity + eyes.get(eye, eye)
        if name in values and values[name] != value:
            raise UserError(f"{keys[name]} and {key} give different values for {name}; keep one")
        values[name], keys[name] = value, key
    return values


def _entries(fields: dict[str, Any], group_eye: str) -> Iterator[tuple[str, str, str, Any]]:
    """The quantity, the eye, the key and the value, from maps at any depth."""
    for key, value in fields.items():
        plain = re.sub(r"[^a-z0-9]", "", str(key).lower())
        if isinstance(value, dict) and ("data" not in value or isinstance(value["data"], dict)):
            # A map such as left_to_right belongs to neither eye.
            group = None if "left" in plain and "right" in plain else _GROUP.fullmatch(plain)
            if not re.search("board|pattern|target|roi", plain):  # These have sizes of their own.
                yield from _entries(value, group[1] or group[2] if group else group_eye)
            continue
        for quantity in _MATRICES if isinstance(value, list | dict) else _SCALARS:
            if match := _PATTERNS[quantity].fullmatch(plain):
                eye = match["before"] or match["number"] or match["after"] or group_eye
                yield quantity, eye, str(key), value
                break
