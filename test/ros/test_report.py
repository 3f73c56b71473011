import pytest
from diagnostic_msgs.msg import DiagnosticStatus

from surgical_perception.ros.report import Report


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 100.0

        def monotonic(self):
            return self.now

    monkeypatch.setattr("surgical_perception.ros.report.time", clock := Clock())
    return clock


def test_a_stream_of_broken_frames_is_logged_once_and_then_forgotten(clock):
    report, logged = Report(), []
    for _ in range(30):
        clock.now += 1
        report.set_problem("size", "too small", passing=True)
        logged += report.summarize("fine")[1]
    assert [problem.text for problem in logged] == ["too small"]
    clock.now += 6
    assert report.summarize("fine")[0].message == "too small"
    clock.now += 1
    assert report.summarize("fine")[0].level == DiagnosticStatus.OK


def test_a_problem_is_logged_once_whatever_its_number_does(clock):
    report, logged = Report(), []
    for second in range(12):
        clock.now += 1
        report.set_problem("size", f"{second} px" if second % 3 else None)
        logged += report.summarize("fine")[1]
    report.set_problem("size", "too wide")
    logged += report.summarize("fine")[1]
    assert [problem.text for problem in logged] == ["1 px", "too wide"]


def test_rates_and_latency(clock):
    report = Report()
    for _ in range(40):
        clock.now += 0.25
        report.count("received")
        report.count("superseded")
        report.count("received")
        report.count_published(0.02, 0.03)
        values = {entry.key: entry.value for entry in report.summarize("fine")[0].values}
    wanted = {
        "input_hz": "8.0",
        "output_hz": "4.0",
        "latency_ms": "20.0",
        "age_ms": "30.0",
        "frames_pending": "0",
    }
    assert wanted.items() <= values.items()
