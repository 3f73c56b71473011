import json
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from surgical_perception import UserError
from surgical_perception.training.loop import Schedule, Validation, train

SCHEDULE = Schedule(steps=200, learning_rate=0.1, validations=4)


@dataclass
class Recipe:
    target: float


class FindTheTarget:
    def __init__(self, target=3.0):
        self.recipe, self.cameras = Recipe(target), []
        self.value = torch.zeros(1, requires_grad=True)

    def state(self):
        return {"value": self.value}

    def loss(self, step):
        return (self.value - self.recipe.target - 0.1 * np.sin(step)).square().sum()

    def validate(self):
        return Validation(
            {"miss": abs(self.value.item() - self.recipe.target)}, np.zeros((8, 8, 3), np.uint8)
        )

    def save(self, path):
        path.parent.mkdir(exist_ok=True)
        path.write_text(str(self.value.item()))


def quietly(done, text):
    pass


def test_an_interrupted_run_resumes_to_the_very_same_weights(tmp_path):
    def interrupt(done, text):
        if done > 0.6:
            raise KeyboardInterrupt

    whole, resumed = FindTheTarget(), FindTheTarget()
    train(whole, SCHEDULE, tmp_path / "whole", quietly)
    with pytest.raises(KeyboardInterrupt):
        train(FindTheTarget(), SCHEDULE, tmp_path / "cut", interrupt)
    train(resumed, SCHEDULE, tmp_path / "cut", quietly)

    assert resumed.value.item() == whole.value.item() == pytest.approx(3, abs=0.02)
    log = [json.loads(line) for line in (tmp_path / "cut/log.jsonl").read_text().splitlines()]
    assert [entry["step"] for entry in log] == [50, 100, 150, 200]
    best = float((tmp_path / "cut/best.safetensors").read_text())
    assert abs(best - 3) == min(entry["miss"] for entry in log)


def test_another_runs_folder_is_left_alone(tmp_path):
    train(FindTheTarget(), SCHEDULE, tmp_path, quietly)
    before = (tmp_path / "last.safetensors").read_text()
    with pytest.raises(UserError, match=r"with target 3\.0, not 5\.0"):
        train(FindTheTarget(5.0), SCHEDULE, tmp_path, quietly)
    assert (tmp_path / "last.safetensors").read_text() == before


def test_a_finished_run_can_be_made_longer_but_bare_weights_are_not_overwritten(tmp_path):
    longer = FindTheTarget()
    train(FindTheTarget(), Schedule(10, 0.1), tmp_path, quietly)
    train(longer, SCHEDULE, tmp_path, quietly)
    assert float((tmp_path / "last.safetensors").read_text()) == longer.value.item() > 2.9
    (tmp_path / "checkpoint.pt").unlink()
    with pytest.raises(UserError, match="weights but no checkpoint"):
        train(FindTheTarget(), SCHEDULE, tmp_path, quietly)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"format_version": Touch()}, tmp_path / "checkpoint.pt")
    with pytest.raises(UserError, match="not a checkpoint"):
        train(FindTheTarget(), SCHEDULE, tmp_path, quietly)
    assert not (tmp_path / "ran").exists()
