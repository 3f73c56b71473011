"""Which reader a file needs. Its content decides, as labs name their files freely."""

import tarfile
import unicodedata
import zlib
from pathlib import Path
from typing import IO, Any

from surgical_perception.camera.calibration_files import (
    endovis,
    kalibr,
    opencv,
    ros_echo,
    ros_ini,
    ros_yaml,
    stereomis,
)
from surgical_perception.camera.calibration_files.containers import fields_of_npz, fields_of_text
from surgical_perception.camera.calibration_files.record import Record, UnknownForm, UnreadableText
from surgical_perception.errors import UserError
from surgical_perception.yaml_text import MAX_TEXT_BYTES, decode_text

ARCHIVES = (".tar.gz", ".tgz", ".tar")
_MAX_ARCHIVE_BYTES = 2 << 30  # camera_calibration puts its images before the result
_FROM_MATLAB = (
    "it is a MATLAB file; export it as JSON. From the Stereo Camera Calibrator: "
    "[s.K1, s.D1, s.K2, s.D2, s.R, s.T] = stereoParametersToOpenCV(stereoParams); s.units = "
    "stereoParams.WorldUnits; From Bouguet's toolbox: s = struct('K1', KK_left, 'D1', kc_left, "
    "'K2', KK_right, 'D2', kc_right, 'R', R, 'T', T, 'units', 'mm'); Then, for both: "
    "s.image_width = WIDTH; s.image_height = HEIGHT; "
    "f = fopen('rig.json', 'w'); fprintf(f, '%s', jsonencode(s)); fclose(f);"
)
_FROM_PICKLE = (
    "it is a pickle, which could run code; save it with "
    "numpy.savez('rig.npz', K1=K1, D1=D1, K2=K2, D2=D2, R=R, T=T, image_size=size, units='mm')"
)


def read_record(file: Path) -> Record:
    suffix = file.suffix.lower()
    if file.name.lower().endswith(ARCHIVES):
        return _read_archive(file)
    if suffix in (".mat", ".pkl", ".pickle", ".p") and file.exists():
        raise UserError(_FROM_MATLAB if suffix == ".mat" else _FROM_PICKLE)
    if suffix == ".npz":
        return opencv.read(fields_of_npz(file))
    with file.open("rb") as stream:
        return _read_text(_text(stream))


def read_fields(file: Path) -> dict[str, Any]:
    """The named values of a file that holds half a calibration, such as intrinsics.yml."""
    if file.suffix.lower() == ".npz":
        return fields_of_npz(file)
    with file.open("rb") as stream:
        return fields_of_text(_text(stream))


def _read_text(text: str) -> Record:
    if not text.strip():
        raise UnknownForm("it is empty; save or copy it again")
    for form in (ros_ini, endovis, stereomis, ros_echo):
        if form.recognises(text):
            record: Record = form.read(text)
            return record
    fields = fields_of_text(text)
    if kalibr.recognises(fields):
        return kalibr.read(fields)
    return ros_yaml.read(fields) if ros_yaml.recognises(fields) else opencv.read(fields)


def _text(stream: IO[bytes]) -> str:
    content = stream.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise UnreadableText(
            f"it is over {MAX_TEXT_BYTES >> 20} MB, far more than a calibration; give the calibration alone "
            "(of a topic, one message: echo it with --once)"
        )
    return "\n".join(unicodedata.normalize("NFKC", decode_text(content)).splitlines())


def _read_archive(file: Path) -> Record:
    """camera_calibration's calibrationdata.tar.gz."""
    texts = {}
    try:
        with tarfile.open(file, "r|*") as archive:
            for member in archive:
                if member.offset_data + member.size > _MAX_ARCHIVE_BYTES:
                    raise UserError("it is too large to search; unpack it, and give the folder")
                name = Path(member.name).name
                wanted = member.isfile() and name in ("left.yaml", "right.yaml", "ost.yaml", "ost.txt")
                if wanted and (stream := archive.extractfile(member)):
                    texts[name] = _text(stream)
    except (tarfile.TarError, zlib.error, EOFError) as error:
        raise UserError(f"it is a damaged archive ({error}); copy it again") from error
    if "left.yaml" in texts and "right.yaml" in texts:
        return Record(_read_text(texts["left.yaml"]).left, _read_text(texts["right.yaml"]).left)
    if text := texts.get("ost.yaml", texts.get("ost.txt")):
        return _read_text(text)
    raise UnknownForm("it holds no left.yaml and right.yaml, nor an ost.txt; unpack it, and give the file")
