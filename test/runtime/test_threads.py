from types import SimpleNamespace

import pytest

from surgical_perception.runtime import threads


@pytest.mark.parametrize(
    ("cpus", "usual", "lab", "expected"),
    [(2, 2, {}, [1, 2]), (1, 1, {}, []), (16, 8, {}, []), (2, 2, {"OMP_NUM_THREADS": "2"}, [])],
    ids=["two cores", "one core", "hyperthreads to spare", "the lab's choice"],
)
def test_only_mono_depth_takes_the_last_core(monkeypatch, cpus, usual, lab, expected):
    counts = [usual]
    monkeypatch.setattr(threads, "os", SimpleNamespace(environ=lab))
    monkeypatch.setattr("cv2.getNumberOfCPUs", lambda: cpus)
    monkeypatch.setattr(threads, "_usual_threads", lambda: usual)
    monkeypatch.setattr("torch.get_num_threads", lambda: counts[-1])
    monkeypatch.setattr("torch.set_num_threads", counts.append)
    for for_mono_network in (False, False, True):
        threads.choose_threads(for_mono_network)
    assert counts[1:] == expected
