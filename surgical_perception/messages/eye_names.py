"""Which names belong to the left eye, and what their partners are called: for topics, folders and files."""

import re
from collections.abc import Collection

_LEFT = re.compile(r"left|Left|LEFT|(?<![A-Za-z0-9])[lL](?![A-Za-z0-9])")
_RIGHT_OF = {"left": "right", "Left": "Right", "LEFT": "RIGHT", "l": "r", "L": "R"}


def eye_pairs(names: Collection[str]) -> dict[str, str]:
    """Each name of a left eye, such as left_frames or scope_L.mp4, whose right one is there too."""
    pairs = {}
    for name in names:
        # Every "left" exchanged, and then each one alone, from the last.
        rights = [_LEFT.sub(lambda word: _RIGHT_OF[word[0]], name)]
        for word in reversed(list(_LEFT.finditer(name))):
            rights.append(name[: word.start()] + _RIGHT_OF[word[0]] + name[word.end() :])
        if right := next((x for x in rights if x != name and x in names), None):
            pairs[name] = right
    return pairs


def names_an_eye(name: str) -> bool:
    return bool(re.search("left|right", name, re.IGNORECASE))
