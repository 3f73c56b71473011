import numpy as np
import pytest
import torch

from surgical_perception.runtime.runner import Runner


class Accumulate(torch.nn.Module):
    def forward(self, image, total):
        total = total + image.float().mean()
        return image.float() * 2 + total, total


def test_results_stay_valid_across_calls_and_sizes_and_state_carries_over(device):
    runner = Runner(Accumulate(), device, kept=1)
    total, results = torch.zeros((), device=device), []
    for value in range(60):
        (doubled,), (total,) = runner(np.full((8 + value // 3 % 6, 8), value, np.uint8), total)
        results.append(doubled)
    for value, doubled in enumerate(results):
        expected = np.full((8 + value // 3 % 6, 8), 2 * value + sum(range(value + 1)))
        np.testing.assert_allclose(doubled, expected, rtol=1e-5)


@pytest.mark.gpu
def test_frames_stay_right_while_and_after_it_compiles(caplog, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    device = torch.device("cuda", 0)
    runner = Runner(Accumulate(), device, kept=1, compile=True)
    for value in range(4000):
        if value in (3000, 3500):
            runner.wait_until_compiled()
        (doubled,), _ = runner(
            np.full((8 + value % 2, 8), value % 200, np.uint8), torch.zeros((), device=device)
        )
        np.testing.assert_allclose(doubled, 3 * (value % 200), rtol=1e-5)
    assert "compiling failed" not in caplog.text
    assert runner.compiling == "done" and len(list(tmp_path.glob("*/*.compiled"))) == 2
