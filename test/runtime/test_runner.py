"""What a caller of the runner sees, on any device."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from toy_modules import Accumulate, Checked, Inputs, Plan, frame

from surgical_perception.runtime import cuda
from surgical_perception.runtime.runner import Runner, is_fatal


@pytest.fixture
def runner(device):
    runner = Runner(Accumulate(), device)
    yield runner
    runner.close()


def test_state_carries_over_calls_and_plans_until_a_reset(runner):
    checked = Checked(runner)
    for rows in (3, 5, 3):
        for plan in (Plan(), Plan(2, extra=True), Plan()):
            checked.run(9, plan, rows)
        checked.reset()


def test_results_stay_valid_and_apart_however_many_are_kept(runner):
    results = [runner(Plan(), frame(number), ["same", "total", "total_again"]) for number in range(120)]
    for number, result in enumerate(results):
        np.testing.assert_array_equal(result["same"], frame(number).image)
        assert not np.shares_memory(result["total"], result["total_again"])


@pytest.mark.parametrize(
    "view",
    [lambda x: x[::-1], lambda x: x[:, ::2], lambda x: x[:1][::-1], lambda x: np.broadcast_to(x, x.shape)],
    ids=["reversed", "strided", "one reversed row", "read-only"],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_any_array_can_be_an_input(runner, view):
    for number in range(8):
        image = view(frame(number).image)
        np.testing.assert_array_equal(runner(Plan(), Inputs(image), ["same"])["same"], image)


def test_only_what_is_named_and_not_none_comes_back(runner):
    for number in range(8):
        assert set(runner(Plan(), frame(number), ["total", "extra"])) == {"total"}


def test_a_call_that_raises_forgets_the_state(runner):
    Checked(runner).run(8)
    with pytest.raises(ValueError, match="negative") as raised:
        runner(Plan(read_on_host=True), Inputs(-frame(0).image), [])
    assert not is_fatal(raised.value)
    Checked(runner).run(3)


def test_closing_frees_the_module(device):
    module = Accumulate()
    runner, alive = Runner(module, device), weakref.ref(module)
    Checked(runner).run(8)
    del module
    gc.disable()
    try:
        runner.close()
        assert alive() is None
    finally:
        gc.enable()
    runner.close()
    with pytest.raises(RuntimeError, match="closed"):
        runner(Plan(), frame(0), [])


@pytest.mark.parametrize(("failures", "fatal"), [(0, False), (1, False), (9, True)])
def test_an_error_is_fatal_if_a_device_in_use_keeps_failing(monkeypatch, failures, fatal):
    errors = [RuntimeError("CUDA error")] * failures

    def wait(device):
        assert device.index == 1
        if errors:
            raise errors.pop()

    monkeypatch.setattr(cuda, "wait", wait)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda index: index)
    assert is_fatal(RuntimeError("any words")) == fatal


@pytest.mark.gpu
def test_a_real_failed_capture_leaves_the_gpu_usable(caplog):
    runner = Runner(Accumulate(), torch.device("cuda", 0))
    checked = Checked(runner)
    checked.run(12, Plan(read_on_host=True))
    assert torch.rand(3, device="cuda").max() < 1
    checked.run(12)
    runner.close()
    assert caplog.text.count("capturing a graph failed") == 1


@pytest.mark.gpu
def test_running_out_of_memory_passes_and_a_bad_index_is_fatal():
    script = """
import torch
from surgical_perception.runtime.runner import Runner, is_fatal
runner, x = Runner(torch.nn.Identity(), torch.device("cuda", 0)), torch.zeros(4, device="cuda")
for fail in (lambda: x.new_empty(2**42), lambda: x[x.long() + 9].cpu()):
    try:
        fail()
    except RuntimeError as error:
        print(is_fatal(error))
runner.close()
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["False", "True"]


@pytest.mark.gpu
def test_state_carries_into_really_compiled_code_and_a_second_start_loads_it(caplog, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for weight, status in ((1.0, "running"), (2.0, "done")):
        runner = Runner(Accumulate(weight), torch.device("cuda", 0), compile=True)
        checked = Checked(runner, weight)
        runner.prepare(Plan(), frame(0))
        assert runner.compiling == status
        while runner.compiling == "running":
            checked.reset()  # Keeps the sums exact.
            checked.run(200)
        checked.run(20)
        assert runner.compiling == "done"
        runner.close()
    assert "failed" not in caplog.text and len(list(tmp_path.glob("*/*.compiled"))) == 1
