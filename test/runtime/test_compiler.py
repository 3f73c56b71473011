"""Only a GPU uses the compiler, but all that is ours in it runs on a CPU too."""

import os
import shutil

import pytest
import torch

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
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_one_file_serves_any_weights_and_damaged_or_old_ones_go(monkeypatch, tmp_path):
    older = [tmp_path / "surgical_perception" / f"{age}.compiled" for age in range(9)]
    older[0].parent.mkdir()
    for age, path in enumerate(older):
        path.touch()
        os.utime(path, (100 - age, 100 - age))
    inputs = (None, torch.arange(4.0))
    file = compile_apart(Scale(2.0, 1), inputs, CPU)
    assert set(file.parent.iterdir()) == {file, *older[:7]}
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
