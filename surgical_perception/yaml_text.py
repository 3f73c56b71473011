"""Reads users' YAML. It runs no code, and refuses a key given twice and aliases that expand without end."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from surgical_perception.errors import UserError

MAX_TEXT_BYTES = 1 << 20
# PyYAML writes an alias for a list that it meets twice, so a little growth is harmless.
_MAX_GROWTH = 8


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        require_unique([key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
        return super().construct_mapping(node, deep)


for _tag, _like in (("opencv-matrix", "map"), ("opencv-nd-matrix", "map"), ("python/tuple", "seq")):
    _Loader.add_constructor(
        f"tag:yaml.org,2002:{_tag}", _Loader.yaml_constructors[f"tag:yaml.org,2002:{_like}"]
    )


def decode_text(content: bytes) -> str:
    """UTF-8, 16 or 32. Text that was copied from a web page has no-break spaces for plain ones."""
    return content.decode(json.detect_encoding(content), errors="replace").replace("\u00a0", " ")


def read_yaml(file: Path) -> Any:
    with file.open("rb") as stream:
        content = stream.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise UserError(f"it is over {MAX_TEXT_BYTES >> 20} MB")
    return parse_yaml(decode_text(content))


def parse_yaml(text: str) -> Any:
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        if _expanded_size(root, {}) > _MAX_GROWTH * len(text):
            raise UserError("its aliases (*name) repeat too much, so write the values out")
        return loader.construct_document(root)
    except RecursionError as error:
        raise UserError("it is nested too deeply") from error
    # PyYAML lets Python's own errors through for a value that does not suit its tag.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        raise UserError(re.sub(r'"<\w+ string>", ', "", " ".join(str(error).split()))) from error


def require_unique(keys: list[str]) -> None:
    """Two files pasted into one would otherwise give the second without a word."""
    for key, count in Counter(keys).items():
        if count > 1:
            raise UserError(f"{key} is given twice, so remove one")


def _expanded_size(node: yaml.Node, known: dict[int, int]) -> int:
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value)
    if id(node) not in known:
        is_mapping = isinstance(node, yaml.MappingNode)
        children = [child for pair in node.value for child in pair] if is_mapping else node.value
        known[id(node)] = 1 + sum(_expanded_size(child, known) for child in children)
    return known[id(node)]
