"""Which files make up the calibration that a path names."""

import re
from collections import defaultdict
from pathlib import Path

from surgical_perception.camera.calibration_files import opencv
from surgical_perception.camera.calibration_files.calibration_file import CalibrationFile, naming
from surgical_perception.camera.calibration_files.forms import ARCHIVES, read_fields, read_record
from surgical_perception.camera.calibration_files.record import Record, UnknownForm, UnreadableText
from surgical_perception.errors import UserError
from surgical_perception.yaml_text import MAX_TEXT_BYTES

_YAML = (".yaml", ".yml")
_SUFFIXES = (*_YAML, ".xml", ".json", ".ini", ".txt", ".npz")
_LEFT = re.compile(r"left|(?<![a-z])l(?![a-z])")
_RIGHT = re.compile(r"right|(?<![a-z])r(?![a-z])")
_INTRINSICS, _EXTRINSICS = re.compile("intrinsics?"), re.compile("extrinsics?")
_PAIRS = ((_LEFT, _RIGHT), (_INTRINSICS, _EXTRINSICS))
_TELLING_NAME = re.compile(
    r"calib|camchain|camera_?info|trinsic|stereo_?param|(left|right|rig|stereo|camera).*\.(ya?ml|mat)$"
)
_MAX_VERSIONS = 5  # of one calibration, by date or number


def read_calibration(path: str | Path) -> CalibrationFile:
    """A file in any form, either of two files that belong together, or a folder with one calibration."""
    path = Path(path).expanduser()
    return _read_folder(path) if path.is_dir() else _read_with_partner(path)


def holds_calibration(folder: Path) -> bool:
    """A faulty one counts, so that reading it can name the fault."""
    return folder.is_dir() and any(map(_looks_like_calibration, _candidates(folder)))


def _read_folder(folder: Path) -> CalibrationFile:
    if (folder / "left.yaml").exists() or (folder / "right.yaml").exists():
        return _read_with_partner(folder / "left.yaml")
    files = [file for file in _candidates(folder) if _looks_like_calibration(file)]
    # A pair counts once, by its left or intrinsics file.
    partners = [_partner(file, *words) for file in files for words in _PAIRS]
    files = [file for file in files if file not in partners]
    # Tools save one calibration in several forms: ost.yaml with ost.txt, or an export beside its source.
    yaml_stems = {file.stem for file in files if file.suffix in _YAML}
    files = [file for file in files if file.suffix in _YAML or file.stem not in yaml_stems]
    files = [file for file in files if file.name.lower().endswith(_SUFFIXES)] or files
    if not files:
        raise UserError(
            f"{folder} holds no calibration; give the file, or a folder with left.yaml and right.yaml"
        )
    if len(files) == 1:
        return _read_with_partner(files[0])
    if len(files) == 2 and (pair := _paired_by_baseline(folder, files)):
        return pair
    raise UserError(
        f"{folder} holds several calibrations ({', '.join(file.name for file in files[:6])}); "
        "give the file to use, or name a pair left.yaml and right.yaml"
    )


def _read_with_partner(file: Path) -> CalibrationFile:
    if other := _partner(file, _INTRINSICS, _EXTRINSICS) or _partner(file, _EXTRINSICS, _INTRINSICS):
        halves = {}
        for name, half in (("first", file), ("second", other)):
            with naming(half):
                halves[name] = read_fields(half)
        with naming(file):
            return CalibrationFile(file, opencv.read(halves))
    record = _read(file)
    left_file = _partner(file, _RIGHT, _LEFT)
    other = left_file or _partner(file, _LEFT, _RIGHT)
    if record.right or not other:
        return CalibrationFile(file, record)
    try:
        other_eye = _read(other).left
    except UserError as error:
        return CalibrationFile(file, record, other_eye_problem=str(error))
    if left_file:
        return CalibrationFile(file, Record(other_eye, record.left), names_right_eye=True)
    return CalibrationFile(file, Record(record.left, other_eye))


def _read(file: Path) -> Record:
    with naming(file):
        return read_record(file)


def _partner(file: Path, own: re.Pattern[str], other: re.Pattern[str]) -> Path | None:
    """The file beside it whose name differs only in that one word."""

    def rest(path: Path, word: re.Pattern[str]) -> str | None:
        name, count = word.subn("/", path.name.lower().replace(".yml", ".yaml"))
        return name if count else None

    wanted = rest(file, own)
    siblings = sorted(file.parent.glob("*")) if wanted else []
    return next((path for path in siblings if path != file and rest(path, other) == wanted), None)


def _paired_by_baseline(folder: Path, files: list[Path]) -> CalibrationFile | None:
    """ROS's files may be named after serial numbers, but only the right eye's has a Tx."""
    records = [_read(file) for file in files]
    eyes = {
        "right" if record.left.P[0, 3] else "left": record.left
        for record in records
        if record.left.P is not None and not record.right
    }
    return CalibrationFile(folder, Record(eyes["left"], eyes["right"])) if len(eyes) == 2 else None


def _candidates(folder: Path) -> list[Path]:
    """Files that may be calibrations. A recorder's numbered file for each frame, or its long log, is none."""
    series: defaultdict[str, list[Path]] = defaultdict(list)
    for file in folder.glob("[!.]*"):
        name = file.name.lower()
        if name.endswith(_SUFFIXES) or (name.endswith((*ARCHIVES, ".mat")) and _TELLING_NAME.search(name)):
            series[re.sub(r"\d+", "0", name)].append(file)
    return sorted(
        file
        for name, files in series.items()
        if len(files) <= (_MAX_VERSIONS if name.endswith(_YAML) or _TELLING_NAME.search(name) else 1)
        for file in files
        if file.is_file() and not (name.endswith(".json") and file.stat().st_size > MAX_TEXT_BYTES)
    )


def _looks_like_calibration(file: Path) -> bool:
    name = file.name.lower()
    if name in ("left.yaml", "right.yaml") or name.endswith(ARCHIVES):
        return True
    try:
        read_record(file)
    except UnknownForm:
        return False
    except (UnreadableText, OSError):  # Only its name can tell a damaged calibration from notes.
        return bool(_TELLING_NAME.search(name)) and not name.endswith(".txt")
    except UserError:
        return True
    return True
