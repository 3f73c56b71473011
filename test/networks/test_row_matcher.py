import torch
from hypothesis import given
from hypothesis import strategies as st

from surgical_perception.networks.cmmcan.layers import look_up
from surgical_perception.networks.row_matcher import bin_disparities, row_costs
from surgical_perception.sources.render.dice import Dice
from surgical_perception.training.muon import MuonAndAdamW
from surgical_perception.training.stereo_pairs import layered_pairs


@given(st.sampled_from([4, 8]), st.integers(-6, 6), st.integers(1, 70))
def test_a_cost_is_the_product_of_the_two_cells_that_its_disparity_joins(stride, eighths, width):
    left, right = torch.randn(2, 1, 3, 2, width, generator=torch.Generator().manual_seed(width))
    costs = row_costs(left, right, torch.tensor([8 * eighths]), stride)[0]
    there = (
        torch.arange(width)[:, None]
        - (bin_disparities(torch.arange(256 // stride), stride) + 8 * eighths) // stride
    )
    expected = (left[0, ..., None] * right[0][..., there.clamp(0, width - 1)]).mean(0)
    torch.testing.assert_close(costs, expected * ((there >= 0) & (there < width)))


def test_layered_pairs_agree_with_their_truth_where_it_is_visible():
    bank = (Dice(0, 4).clouds(1, 60, 384, 640) * 40 + 128).clamp(0, 255).byte()
    a, b, flow, visible, _ = layered_pairs(Dice(1, 12), bank, (96, 256))
    error, shifted = ((a - look_up(b, flow + off)).abs()[visible > 0] for off in (0, 2))
    assert visible.mean() > 0.5 and error.quantile(0.9) < 0.02 < shifted.quantile(0.9)


def test_muon_fits_a_convolution_and_resumes_from_its_state():
    torch.manual_seed(0)
    teacher, student, x = torch.nn.Conv2d(8, 8, 3), torch.nn.Conv2d(8, 8, 3), torch.randn(4, 8, 12, 12)
    optimiser = MuonAndAdamW(list(student.parameters()), 0)
    for step in range(120):
        if step == 60:
            saved, optimiser = optimiser.state_dict(), MuonAndAdamW(list(student.parameters()), 0)
            optimiser.load_state_dict(saved)
        optimiser.param_groups[0]["lr"] = 0.02 * (1 - step / 120)
        optimiser.zero_grad()
        (student(x) - teacher(x).detach()).square().mean().backward()
        optimiser.step()
    torch.testing.assert_close(student.weight, teacher.weight, atol=0.01, rtol=0)
