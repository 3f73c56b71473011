import math

import pytest
import torch

from surgical_perception.training.depth_losses import gradient_loss, pixel_loss


def test_a_wrong_scale_costs_what_equation_4_says():
    truth = torch.rand(3, 1, 12, 12) + 0.1
    assert pixel_loss(2 * truth, truth).item() == pytest.approx(math.log(2) * math.sqrt(0.15), rel=1e-4)
    assert gradient_loss(2 * truth, truth).item() == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("batch", [1, 7])
def test_a_ramp_costs_the_same_in_any_batch(batch):
    depth = (0.01 * torch.arange(12.0)).exp().expand(batch, 1, 12, 12)
    steps = sum(12 // stride * (12 // stride - 1) * 0.01 * stride for stride in (1, 2, 4, 6))
    assert gradient_loss(depth, torch.ones_like(depth)).item() == pytest.approx(0.5 * steps / 144, rel=1e-4)


def test_unknown_truth_teaches_nothing():
    depth = (torch.rand(2, 1, 12, 12) + 0.1).requires_grad_()
    truth = torch.ones(2, 1, 12, 12)
    truth[0], truth[1, :, :5] = torch.nan, 0
    (pixel_loss(depth, truth) + gradient_loss(depth, truth)).backward()
    assert torch.equal(depth.grad != 0, truth > 0)
