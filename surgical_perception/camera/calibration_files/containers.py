"""Named values from YAML, JSON, OpenCV's FileStorage and NumPy's archives, as plain dicts and lists."""

import json
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from surgical_perception.camera.calibration_files.record import UnreadableText
from surgical_perception.errors import UserError
from surgical_perception.yaml_text import parse_yaml, require_unique

# Longer arrays are a script's corners and maps.
_MAX_VALUES, _MAX_ARRAY_BYTES = 64, 4096
# OpenCV 4's parser recurses without a limit, and would end the process.
_MAX_OPENINGS = 5000


def fields_of_text(text: str) -> dict[str, Any]:
    body = re.sub(r"\A(?:\s|#.*)*", "", text).expandtabs()  # without the comments at the top
    try:
        if body.startswith(("%YAML:", "<")):
            fields = _file_storage(body)
        elif body.startswith("{") and body[1:].lstrip().startswith('"'):
            fields = json.loads(body, object_pairs_hook=_unique)
        else:
            fields = parse_yaml(text.expandtabs())
    except (ValueError, RecursionError) as error:
        fix = "indent it with spaces, not tabs" if "\n\t" in text else "mend the file"
        raise UnreadableText(f"{error}; {fix}, or copy it again") from error
    return fields if isinstance(fields, dict) else {}


def fields_of_npz(file: Path) -> dict[str, Any]:
    fields = {}
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                if member.file_size <= _MAX_ARRAY_BYTES:
                    # An array of objects is a pickle, which could run code.
                    with archive.open(member) as stream, suppress(ValueError, MemoryError):
                        array = np.lib.format.read_array(stream, allow_pickle=False)
                        if 0 < array.size <= _MAX_VALUES:
                            fields[member.filename.removesuffix(".npy")] = array.tolist()
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UnreadableText(f"it is a damaged archive ({error}); copy it again") from error
    return fields


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    require_unique([key for key, _ in pairs])
    return dict(pairs)


def _file_storage(text: str) -> Any:
    if len(re.findall(r"[\[{<:]|- ", text)) > _MAX_OPENINGS:
        raise UserError("it has far more entries than a calibration")
    storage = cv2.FileStorage()
    try:
        storage.open(text + "\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return _plain(storage.root())
    except cv2.error as error:
        place = re.search(r"\((\d+)\): ([^'\n]+)", str(error))
        raise UserError(
            "OpenCV cannot read it" + (f" (line {place[1]}: {place[2]})" if place else "")
        ) from error


def _plain(node: cv2.FileNode) -> Any:
    if node.isMap():
        return _unique([(key, _plain(node.getNode(key))) for key in node.keys()])  # noqa: SIM118
    if node.isSeq():
        return [_plain(node.at(index)) for index in range(min(node.size(), _MAX_VALUES))]
    if node.isInt():
        return int(node.real())
    return node.real() if node.isReal() else node.string()
