import io
import shutil
import tarfile

import numpy as np
import pytest
import tifffile
from data_trees import write_archive
from hypothesis import given, settings
from hypothesis import strategies as st

from surgical_perception import UserError
from surgical_perception.sources import open_source
from surgical_perception.sources.numbered_files import NumberedFiles

CONTENTS = [np.random.default_rng(i).bytes(size) for i, size in enumerate([70_000, 0, 512, 1, 200_000])]


def files_in(folder, max_bytes=10**6):
    return NumberedFiles(folder, "part", ".bin", max_bytes)


def write_parts(folder, order=range(5)):
    write_archive(folder / "part.tar.gz", [(f"deep/part{i:06d}.bin", CONTENTS[i]) for i in order])
    return folder / "part.tar.gz"


@settings(max_examples=30)
@given(st.permutations(range(5)), st.lists(st.integers(0, 4), max_size=8))
def test_members_in_any_order_are_read_in_any_order(tmp_path_factory, stored, asked):
    folder = write_parts(tmp_path_factory.mktemp("parts"), stored).parent
    with files_in(folder) as files:
        assert [files.read(index) for index in asked] == [CONTENTS[index] for index in asked]
        files.verify()


@settings(max_examples=40)
@given(st.floats(0, 0.99999), st.booleans())
def test_any_cut_or_changed_byte_names_the_archive(tmp_path_factory, share, cut):
    archive = write_parts(tmp_path_factory.mktemp("parts"))
    content = bytearray(archive.read_bytes())
    place = int(share * len(content)) if cut else 1000 + int(share * 60_000)
    content[place] ^= 0xFF
    archive.write_bytes(content[:place] if cut else content)
    with (
        pytest.raises(UserError, match=f"{archive} is cut short or damaged"),
        files_in(archive.parent) as files,
    ):
        for index in range(5):
            files.read(index)
        files.verify()


def test_odd_members_are_never_followed_or_extracted(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "other").write_text("other")
    link = tarfile.TarInfo("part000000.bin")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "other")
    with tarfile.open(tmp_path / "data/part.tar.gz", "w:gz") as tar:
        tar.addfile(link)
        for name, size in (("../part000001.bin", 3), ("part000002.bin", 11), ("x" * 100_000, 0)):
            header = tarfile.TarInfo(name)
            header.size = size
            tar.addfile(header, io.BytesIO(b"a" * size))
    before = set(tmp_path.rglob("*"))
    with files_in(tmp_path / "data", max_bytes=10) as files:
        assert files.read(1) == b"aaa"
        with pytest.raises(UserError, match="11 bytes, not at most 10"):
            files.read(2)
        with pytest.raises(UserError, match="a header claims"):
            files.read(0)
    assert set(tmp_path.rglob("*")) == before


def test_a_missing_member_is_named(tmp_path):
    write_parts(tmp_path, [0, 2])
    with (
        files_in(tmp_path) as files,
        pytest.raises(UserError, match=r"no part000001\.bin in .*part\.tar\.gz"),
    ):
        files.read(1)


def test_scared_unpacked_in_place_gives_the_same_and_names_a_bad_file(scared_root, scared_truth, tmp_path):
    data = shutil.copytree(scared_root / "dataset_8/keyframe_0", tmp_path / "copy") / "data"
    for stem, folder in (("scene_points", data / "scene_points"), ("frame_data", data)):
        shutil.unpack_archive(data / f"{stem}.tar.gz", folder)
        (data / f"{stem}.tar.gz").unlink()
    source = open_source(data.parent, truth=True)
    for frame, true in zip(source, scared_truth["dataset_8/keyframe_0"], strict=True):
        np.testing.assert_allclose(frame.depth_m, true.depth_m, rtol=1e-5)
        np.testing.assert_allclose(frame.pose, true.pose, atol=1e-9)

    tiff = data / "scene_points/scene_points000001.tiff"
    for spoil, words in (
        (lambda: tiff.write_bytes(tiff.read_bytes()[:5000]), "cannot decode"),
        (lambda: tifffile.imwrite(tiff, np.ones((8, 8), np.float32)), "has the shape"),
        (tiff.unlink, "lacks"),
    ):
        spoil()
        with pytest.raises(UserError, match=words) as caught:
            list(source)
        assert tiff.name in str(caught.value)
    (data / "frame_data000000.json").write_text('{"camera-pose": [1, 2]}')
    with pytest.raises(UserError, match=r"frame_data000000\.json has no 4x4 camera-pose"):
        list(source)
