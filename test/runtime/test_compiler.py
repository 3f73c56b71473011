"""Only a GPU uses the compiler, but all that is ours in it runs on a CPU too."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import psutil
import pytest
import torch
from torch._inductor.runtime.cache_dir_utils import cache_dir, default_cache_dir
from toy_modules import Accumulate, Inputs, Plan

from surgical_perception.errors import UserError
from surgical_perception.runtime import compile_cache, compiler
from surgical_perception.runtime.compiler import compile_apart, file_for, load_compiled
from surgical_perception.runtime.step import Key, Step
from surgical_perception.runtime.trees import flatten

CPU = torch.device("cpu")
PLAN = Plan()
IMAGE = torch.arange(12.0).view(3, 4)


def job(module, plan=PLAN, image=IMAGE, offset=None, state=None):
    inputs, state = flatten(Inputs(image, offset)), flatten(state).clone()
    return Step(module, CPU, Key(plan, inputs.layout, state.layout)), inputs.tensors, state.tensors


class Apply(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self._function = function

    def forward(self, plan, inputs, state):
        return Inputs(self._function(inputs.image)), None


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
    _, state = Accumulate()(Plan(), Inputs(IMAGE + 1), None)
    first, retrained = (job(Accumulate(weight), state=state) for weight in (2.0, 5.0))
    file = file_for(*first)
    compile_apart(file, *first, threading.Event())
    assert set(file.parent.glob("*.compiled")) == {file, *older[:7]}
    assert file.stat().st_mode & 0o777 == 0o600
    assert list((file.parent / "inductor").rglob("*.so"))
    assert not [path for path in shared.rglob("*") if path.is_file()]
    assert file_for(*retrained) == file
    step, *arguments = retrained
    monkeypatch.setattr(compile_cache, "compile", None, raising=False)  # The child has parsed it all.
    actual, expected = load_compiled(file, step)(*arguments), step(*arguments).tensors
    assert [x.tolist() for x in actual] == [x.tolist() for x in expected]

    file.write_bytes(file.read_bytes()[:50])
    with pytest.raises(Exception):  # noqa: B017 - torch's own
        load_compiled(file, step)
    assert not file.exists()


def test_whatever_changes_the_operations_gets_its_own_file():
    images = IMAGE, IMAGE[:2], IMAGE.bfloat16(), IMAGE.T.contiguous().T
    jobs = [job(Accumulate(), image=image) for image in images]
    jobs += [job(Accumulate(), Plan(2)), job(Accumulate(), offset=IMAGE + 1)]
    functions = (
        lambda x: x.sin() - x,
        lambda x: x - x.sin(),
        lambda x: x - x.cos(),
        lambda x: (x.sin(), x.cos())[0],
        lambda x: (x.sin(), x.cos())[1],
        lambda x: x * torch.tensor([2.0]),
        lambda x: x * torch.tensor([3.0]),
        lambda x: x.div(2, rounding_mode="floor"),
        lambda x: x.div(2, rounding_mode="trunc"),
    )
    jobs += [job(Apply(function)) for function in functions]
    assert len({file_for(*each) for each in jobs}) == len(jobs)


def test_other_source_code_or_values_with_the_same_operations_share_a_file():
    first = job(Apply(lambda x: x.sin() * 2))
    assert file_for(*first) == file_for(*job(Apply(lambda y: torch.sin(y).mul(2)), Plan(7), IMAGE + 1))


def test_a_failure_gives_its_cause(tmp_path):
    with pytest.raises(RuntimeError, match="0-dim tensor"):
        compile_apart(tmp_path / "file", *job(Accumulate(), image=torch.zeros(())), threading.Event())


def test_stopping_ends_the_compiling_process(tmp_path):
    stopping, children = threading.Event(), psutil.Process().children()
    stopping.set()
    with pytest.raises(compiler.Stopped):
        compile_apart(tmp_path / "file", *job(Accumulate()), stopping)
    assert set(psutil.Process().children()) <= set(children) and not (tmp_path / "file").exists()


def test_python_exits_without_waiting_for_a_compilation(cache):
    script = """
from test_compiler import Accumulate, flatten, job
from surgical_perception.runtime.compilation import Compilation
step, inputs, state = job(Accumulate())
compilation = Compilation(step, flatten(inputs), flatten(None), step(inputs, state), load_now=False)
print(compilation.status)
"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "running\n"), run.stderr
    assert not list(cache.glob("*.compiled"))


def test_torchs_caches_leave_the_shared_temporary_folder(cache):
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = default_cache_dir()  # as importing its compiler does
    compile_cache.use_private_caches()
    assert (cache_dir(), os.environ["TRITON_CACHE_DIR"]) == (str(cache / "inductor"), str(cache / "triton"))
    assert {folder.stat().st_mode & 0o777 for folder in (cache, *cache.iterdir())} == {0o700}


@pytest.mark.parametrize("variable", ["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"])
def test_the_users_own_torch_cache_is_kept_if_it_is_private(tmp_path, variable):
    own = tmp_path / "own"
    os.environ[variable] = str(own)
    compile_cache.use_private_caches()
    assert os.environ[variable] == str(own)
    own.chmod(0o777)
    with pytest.raises(UserError, match=f"write to {own}, .* set {variable} "):
        file_for(*job(Accumulate()))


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
        load_compiled(cache / "planted.compiled", job(Accumulate())[0])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_folder_is_refused(cache):
    cache.mkdir(mode=0o755)
    os.chown(cache, 4321, 4321)
    with pytest.raises(UserError, match=f"write to {cache}, "):
        compile_cache.use_private_caches()


def test_a_sticky_parent_and_the_users_own_group_are_no_danger(monkeypatch, cache):
    monkeypatch.setattr(Path, "group", Path.owner)
    cache.mkdir()
    cache.chmod(0o775)
    cache.parent.chmod(0o1777)
    assert compile_cache.use_private_caches() == cache
