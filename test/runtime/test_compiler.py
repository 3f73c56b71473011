"""Only a GPU uses the compiler, but all that is ours in it runs on a CPU too."""

import os
import shutil
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch._inductor.runtime.cache_dir_utils import cache_dir, default_cache_dir

from surgical_perception.errors import UserError
from surgical_perception.runtime import compiler
from surgical_perception.runtime.compiler import compile_apart, load_compiled

CPU = torch.device("cpu")


class Scale(torch.nn.Module):
    def __init__(self, weight, offset):
        super().__init__()
        self.weight, self.offset = torch.nn.Parameter(torch.tensor(weight), requires_grad=False), offset

    def forward(self, absent, x):
        return (x.view(2, 2) * self.weight + self.offset,)


@pytest.fixture(autouse=True)
def cache(tmp_path):
    with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(tmp_path)):
        for variable in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
            os.environ.pop(variable, None)
        yield tmp_path / "surgical_perception"


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_one_file_serves_any_weights_and_damaged_or_old_ones_go(monkeypatch, tmp_path):
    older = [tmp_path / "surgical_perception" / f"{age}.compiled" for age in range(9)]
    older[0].parent.mkdir()
    for age, path in enumerate(older):
        path.touch()
        os.utime(path, (100 - age, 100 - age))
    shared = tmp_path / "tmp"
    shared.mkdir()
    monkeypatch.setenv("TMPDIR", str(shared))
    inputs = (None, torch.arange(4.0))
    file = compile_apart(Scale(2.0, 1), inputs, CPU)
    assert set(file.parent.glob("*.compiled")) == {file, *older[:7]}
    assert file.stat().st_mode & 0o777 == 0o600
    assert list((file.parent / "inductor").rglob("*.so"))
    assert not [path for path in shared.rglob("*") if path.is_file()]
    monkeypatch.delattr(compiler, "subprocess")
    retrained = Scale(5.0, 1)
    assert compile_apart(retrained, inputs, CPU) == file
    assert load_compiled(file, retrained)(*inputs)[0].tolist() == [[1, 6], [11, 16]]

    file.write_bytes(file.read_bytes()[:50])
    with pytest.raises(Exception):  # noqa: B017 - torch's own
        load_compiled(file, retrained)
    assert not file.exists()


def test_another_setting_shape_or_type_gets_its_own_file():
    x = torch.zeros(4)
    jobs = [(1, (None, x)), (2, (None, x)), (1, (x, x)), (1, (None, x[:2])), (1, (None, x.half()))]
    names = {compiler._fingerprint(Scale(2.0, offset), inputs, CPU) for offset, inputs in jobs}
    assert len(names) == len(jobs)


def test_a_failure_gives_its_cause():
    with pytest.raises(RuntimeError, match="invalid for input of size 3"):
        compile_apart(Scale(2.0, 1), (None, torch.zeros(3)), CPU)


def test_torchs_caches_leave_the_shared_temporary_folder(cache):
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = default_cache_dir()  # as importing its compiler does
    compiler._use_private_caches()
    assert (cache_dir(), os.environ["TRITON_CACHE_DIR"]) == (str(cache / "inductor"), str(cache / "triton"))
    assert {folder.stat().st_mode & 0o777 for folder in (cache, *cache.iterdir())} == {0o700}


@pytest.mark.parametrize("variable", ["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"])
def test_the_users_own_torch_cache_is_kept_if_it_is_private(tmp_path, variable):
    own = tmp_path / "own"
    os.environ[variable] = str(own)
    compiler._use_private_caches()
    assert os.environ[variable] == str(own)
    own.chmod(0o777)
    with pytest.raises(UserError, match=f"write to {own}, .* set {variable} "):
        compile_apart(Scale(2.0, 1), (None, torch.zeros(4)), CPU)


@pytest.mark.parametrize(
    ("opened", "mode"),
    [
        ("surgical_perception/planted.compiled", 0o666),
        ("surgical_perception", 0o1777),
        ("surgical_perception", 0o770),
        (".", 0o777),
    ],
)
def test_nothing_is_loaded_from_where_others_can_write(monkeypatch, cache, tmp_path, opened, mode):
    monkeypatch.setattr(Path, "group", lambda _: "the_whole_lab")
    cache.mkdir(mode=0o700)
    (cache / "planted.compiled").touch(mode=0o600)
    (tmp_path / opened).chmod(mode)
    with pytest.raises(UserError, match=f"write to {tmp_path / opened}, .* set XDG_CACHE_HOME "):
        load_compiled(cache / "planted.compiled", Scale(2.0, 1))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_folder_is_refused(cache):
    cache.mkdir(mode=0o755)
    os.chown(cache, 4321, 4321)
    with pytest.raises(UserError, match=f"write to {cache}, "):
        compiler._use_private_caches()


def test_a_sticky_parent_and_the_users_own_group_are_no_danger(monkeypatch, cache):
    monkeypatch.setattr(Path, "group", Path.owner)
    cache.mkdir()
    cache.chmod(0o775)
    cache.parent.chmod(0o1777)
    assert compiler._use_private_caches() == cache
