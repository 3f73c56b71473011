from typing import get_args

import pytest
import torch
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from surgical_perception.networks.cmmcan import Cmmcan, CmmcanConfig
from surgical_perception.networks.cmmcan.layers import cell_centres, fold_norms
from surgical_perception.networks.cmmcan.network import Module
from surgical_perception.networks.cmmcan.ofr import EdgeUpsampling, correlate, vertical_plane
from surgical_perception.runtime.matcher_weights import load_matcher_network


def flow_of(network, greys):
    a, b = network.encode(greys).split()
    return network.dense_flow(network.match(a, b.descriptors).levels[-1])


def test_it_has_under_a_million_parameters():
    assert sum(p.numel() for p in Cmmcan(CmmcanConfig()).parameters()) < 1e6


@pytest.mark.parametrize("module", get_args(Module))
@torch.no_grad()
def test_each_module_can_be_switched_off_and_is_missed(module):
    whole = load_matcher_network()[0].eval()
    reduced = Cmmcan(CmmcanConfig(without=(module,))).eval()
    reduced.load_state_dict({name: whole.state_dict()[name] for name in reduced.state_dict()})
    texture = F.interpolate(
        torch.rand(1, 1, 32, 40, generator=torch.Generator().manual_seed(0)), scale_factor=4, mode="bicubic"
    )
    greys = torch.cat([texture, texture.roll(12, 3)])
    flow = flow_of(reduced, greys)
    assert flow.shape == (1, 2, 128, 160)
    assert (flow - flow_of(whole, greys)).abs().mean() > 1e-3


@torch.no_grad()
def test_folding_the_norms_keeps_the_flow():
    network = load_matcher_network()[0].eval()
    greys = torch.rand(1, 1, 64, 96, generator=torch.Generator().manual_seed(0)).expand(2, -1, -1, -1)
    before = flow_of(network, greys)
    fold_norms(network)
    torch.testing.assert_close(flow_of(network, greys), before, rtol=0, atol=1e-3)


def test_the_cost_grows_with_the_area_not_its_square():
    def operations(height, width):
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            flow_of(Cmmcan(CmmcanConfig()), torch.zeros(2, 1, height, width))
        return counter.get_total_flops()

    assert operations(1024, 1280) <= 4 * operations(512, 640)


@pytest.mark.parametrize("radius", [1, 2, 3])
def test_the_tiled_correlation_equals_the_plain_one(radius):
    a, b = torch.randn(2, 2, 5, 8, 12, generator=torch.Generator().manual_seed(radius))
    windows = F.unfold(b, 2 * radius + 1, padding=radius).view(2, 5, -1, 8, 12)
    torch.testing.assert_close(correlate(a, b, radius), (a[:, :, None] * windows).sum(1).permute(0, 2, 3, 1))


def test_upsampling_starts_as_bilinear():
    flow = torch.randn(1, 2, 6, 8, generator=torch.Generator().manual_seed(0))
    expected = F.interpolate(flow, scale_factor=2, mode="bilinear")
    torch.testing.assert_close(EdgeUpsampling(4)(flow, torch.ones(1, 4, 6, 8)), expected, rtol=0, atol=0.08)


def test_the_vertical_plane_ignores_unsure_cells():
    x, y = cell_centres(16, 20, 1, "cpu").split(1, dim=1)
    plane = 3 + 0.1 * x - 0.05 * y
    flow, confidence = torch.cat([x, plane], dim=1), torch.ones_like(x)
    flow[..., :4, :6], confidence[..., :4, :6] = 40, 0.02
    torch.testing.assert_close(vertical_plane(flow, confidence), plane, rtol=0, atol=0.02)
