"""The GPU path's bookkeeping, on a CPU. Stand-ins replace the capture and the compiling process."""

import threading
from collections import Counter

import pytest
import torch
from toy_modules import Accumulate, Checked, Plan, frame

from surgical_perception.runtime import compiler, cuda
from surgical_perception.runtime.graph_cache import CALLS_BEFORE_CAPTURE, MAX_GRAPHS
from surgical_perception.runtime.runner import Runner

ENOUGH = CALLS_BEFORE_CAPTURE + 2  # The first call has no state, and so another key.


class StandIns:
    """Counts captures, replays, compilations, loads and calls of compiled code."""

    def __init__(self):
        self.counts = Counter()
        self.failing = set()
        self.may_finish = threading.Event()
        self.may_finish.set()

    def count(self, event):
        self.counts[event] += 1
        if event in self.failing:
            raise RuntimeError(f"no {event} today")

    def capture(self, work, device):
        """Like a real graph, it reads and writes the same buffers at each replay."""
        self.count("capture")
        result = work()

        def replay():
            self.count("replay")
            for buffer, value in zip(result.tensors, work().tensors, strict=True):
                if not buffer.is_set_to(value):
                    buffer.copy_(value)

        return replay, result

    def compile_apart(self, file, step, inputs, state, stopping):
        while not self.may_finish.wait(0.01):
            if stopping.is_set():
                raise compiler.Stopped
        self.count("compile")
        file.touch()

    def load_compiled(self, file, step):
        self.count("load")

        def compiled(inputs, state):
            self.count("compiled call")
            return step(inputs, state).tensors

        return compiled

    def during(self, work, *arguments, **options):
        before = self.counts.copy()
        work(*arguments, **options)
        return self.counts - before


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    stand_ins = StandIns()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cuda, "can_capture", lambda device: True)
    monkeypatch.setattr(cuda, "capture", stand_ins.capture)
    monkeypatch.setattr(compiler, "compile_apart", stand_ins.compile_apart)
    monkeypatch.setattr(compiler, "load_compiled", stand_ins.load_compiled)
    return stand_ins


@pytest.fixture
def start(gpu):
    runners = []

    def start(compile=False):
        runners.append(Runner(Accumulate(), torch.device("cpu"), compile))
        return runners[-1], Checked(runners[-1])

    yield start
    for runner in runners:
        runner.close()


def test_state_carries_from_eager_to_captured_to_compiled(gpu, start):
    runner, checked = start(compile=True)
    gpu.may_finish.clear()
    assert not gpu.during(checked.run, CALLS_BEFORE_CAPTURE) and runner.compiling == "waiting"
    checked.run(1)
    assert gpu.during(checked.run, 3) == {"replay": 3} and runner.compiling == "running"
    gpu.may_finish.set()
    runner.wait_until_compiled()
    assert gpu.during(checked.run, 3) == {"replay": 3, "compiled call": 3} and runner.compiling == "done"


def test_state_carries_between_plans_whether_they_are_captured_or_not(gpu, start):
    runner, checked = start()
    plans = Plan(), Plan(2), Plan(extra=True)
    for plan in plans:
        checked.run(ENOUGH, plan)
    for plan in 3 * (*plans, Plan(3), Plan(2), Plan(4, extra=True)):
        checked.run(1, plan)
        checked.run(2, Plan())
    assert gpu.counts["capture"] == 3 and runner.compiling == "off"


def test_mixed_sizes_run_eagerly(gpu, start):
    _, checked = start(compile=True)
    for rows in 6 * (2, 3, 4):
        checked.reset()
        checked.run(3, rows=rows)
    assert not gpu.counts


def test_a_failed_capture_is_tried_and_reported_once(gpu, start, caplog):
    runner, checked = start(compile=True)
    gpu.failing.add("capture")
    for _ in range(2):
        checked.run(2 * ENOUGH)
        checked.reset()
    assert gpu.counts == {"capture": 1} and runner.compiling == "failed"
    assert caplog.text.count("no capture today") == 1
    gpu.failing.clear()
    checked.run(ENOUGH, Plan(2))
    assert gpu.counts["replay"]


@pytest.mark.parametrize("event", ["compile", "load", "compiled call"])
def test_a_failed_compilation_leaves_the_captured_graph_and_is_not_repeated(gpu, start, caplog, event):
    runner, checked = start(compile=True)
    gpu.failing.add(event)
    checked.run(ENOUGH)
    runner.wait_until_compiled()
    assert gpu.during(checked.run, 3) == {"replay": 3} and runner.compiling == "failed"
    gpu.failing.clear()
    for gain in (*range(2, MAX_GRAPHS + 2), 1):
        checked.run(ENOUGH, Plan(gain))
        runner.wait_until_compiled()
        assert runner.compiling == ("failed" if gain == 1 else "done")
    assert caplog.text.count("compiling failed") == 1


def test_restarts_never_compile_again(gpu, start):
    runner, checked = start(compile=True)
    checked.run(ENOUGH)
    runner.wait_until_compiled()
    for calls in 2 * ENOUGH * [1] + ENOUGH * [3]:
        checked.reset()
        checked.run(calls)
        assert runner.compiling == "done"
    assert gpu.counts["compile"] == gpu.counts["load"] == 1


def test_any_number_of_sizes_compile_and_only_the_recent_ones_are_kept(gpu, start):
    runner, checked = start(compile=True)
    sizes = range(2, MAX_GRAPHS + 4)
    for rows in (*sizes, sizes[0]):
        checked.reset()
        checked.run(2, rows=rows)
        assert runner.compiling == "waiting"
        checked.run(ENOUGH, rows=rows)
        runner.wait_until_compiled()
        assert gpu.during(checked.run, 1, rows=rows)["compiled call"] and runner.compiling == "done"
    assert (gpu.counts["compile"], gpu.counts["load"]) == (len(sizes), len(sizes) + 1)


def test_a_plan_in_use_outlasts_newer_ones(gpu, start):
    _, checked = start()
    checked.run(ENOUGH)
    for gain in range(2, MAX_GRAPHS + 4):
        checked.run(ENOUGH, Plan(gain))
        assert gpu.during(checked.run, 1) == {"replay": 1}


def test_preparing_keeps_the_state_and_leaves_only_replays(gpu, start):
    runner, checked = start()
    for plan in (Plan(), Plan(extra=True), Plan(2)):
        runner.prepare(plan, frame(40))
        assert gpu.during(checked.run, 3, plan) == {"replay": 3}
        assert not gpu.during(runner.prepare, plan, frame(41))
        checked.run(2, plan)
        checked.reset()
        assert gpu.during(checked.run, 3, plan) == {"replay": 3}


def test_preparing_starts_to_compile_and_at_the_next_start_loads(gpu, start):
    gpu.may_finish.clear()
    runner, _ = start(compile=True)
    runner.prepare(Plan(), frame(0))
    assert runner.compiling == "running"
    gpu.may_finish.set()
    runner.wait_until_compiled()
    runner, checked = start(compile=True)
    runner.prepare(Plan(), frame(0))
    assert runner.compiling == "done" and gpu.counts["compile"] == 1
    assert gpu.during(checked.run, 3) == {"replay": 3, "compiled call": 2}


def test_a_constant_is_copied_again_only_when_it_is_another_object(start):
    runner, checked = start()
    ones, twos = torch.ones(3, 4), torch.full((3, 4), 2.0)
    for offset in (ones, twos, None, ones):
        checked.run(ENOUGH, offset=offset)

    def total(offset):
        runner.reset()
        return [runner(Plan(), frame(0)._replace(offset=offset), ["total"]) for _ in range(2)][1]["total"]

    before = total(ones)
    ones += 10  # Only the first call after a reset, which is eager, sees this.
    assert (total(ones) - before == 10).all()
    assert (total(ones.clone()) - before == 20).all()


def test_frames_do_not_wait_for_another_threads_capture(gpu, start):
    _, checked = start()
    with cuda.CAPTURING:
        frames = threading.Thread(target=checked.run, args=(2 * ENOUGH,))
        frames.start()
        frames.join(30)
        assert not frames.is_alive() and not gpu.counts
    assert gpu.during(checked.run, 1)["capture"] == 1


def test_closing_ends_running_and_queued_compilations(gpu, start, caplog):
    threads = set(threading.enumerate())
    runner, checked = start(compile=True)
    gpu.may_finish.clear()
    for gain in range(MAX_GRAPHS + 1):
        checked.run(ENOUGH, Plan(gain))
    runner.close()
    assert set(threading.enumerate()) <= threads and runner.compiling == "off"
    assert not gpu.counts["compile"] and "failed" not in caplog.text
