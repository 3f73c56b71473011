import cv2
import numpy as np
import pytest
import torch

from surgical_perception.training.run import Run


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "run", None, torch.device("cpu"))


@pytest.fixture
def folders(tmp_path):
    """Two operations of one still each: a grey bar on red, whose mask is a 1 among 16 bits."""
    mask = np.zeros((64, 80), np.uint16)
    mask[24:40, :40] = 1
    image = np.where(mask[..., None], 90, (60, 70, 190)).astype(np.uint8)
    for operation in "ab":
        for folder, name, pixels in (("stills", "0.jpg", image), ("masks", "0.png", mask)):
            (tmp_path / folder / operation).mkdir(parents=True)
            cv2.imwrite(str(tmp_path / folder / operation / name), pixels)
    return tmp_path / "stills", tmp_path / "masks"
