"""What can be checked of the GPU path without a GPU: its branches' values, and that a graph can hold them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from surgical_perception import Matcher, MonoDepth, StereoCalibration, StereoDepth, Tracker
from surgical_perception.runtime import runner
from surgical_perception.sources.rendered import RenderedSource

# Each of these waits for the device or copies from the host.
UNCAPTURABLE = {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh", "linalg_inv_ex"}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.add(operation.overloadpacket.__name__)
        return operation(*args, **(kwargs or {}))


@pytest.fixture(scope="module")
def raw():
    ideal = RenderedSource(width=320, height=256).rig
    rig = StereoCalibration(*(replace(eye, D=[-0.1, 0, 0, 0]) for eye in (ideal.left, ideal.right)))
    return rig, next(iter(RenderedSource(rig=rig, stereo=True)))


@pytest.mark.parametrize(
    ("make", "eyes", "field"),
    [
        (lambda rig: MonoDepth(rig.left, device="cpu"), 1, "depth"),
        (lambda rig: StereoDepth(rig, device="cpu"), 2, "depth"),
        (lambda rig: Matcher(device="cpu"), 2, "points_b"),
        (lambda rig: Tracker(rig, device="cpu"), 2, "xyz"),
    ],
    ids=["mono", "stereo", "matcher", "tracker"],
)
def test_the_gpus_branches_agree_with_the_cpus_and_never_wait_for_the_host(
    raw, monkeypatch, make, eyes, field
):
    rig, frame = raw
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)

    def quantiles():
        model = make(rig)
        results = [model(*(frame.image, frame.right)[:eyes]) for _ in range(2)]
        return np.nanpercentile(
            getattr(results[-1], field)[..., -1:] if field == "xyz" else getattr(results[-1], field),
            (10, 50, 90),
        )

    expected = quantiles()
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: True), raising=False)
    operations, call = Operations(), runner.in_low_precision

    def watched(module, device):
        def forward(*inputs):
            with operations:
                return call(module, device)(*inputs)

        return forward

    monkeypatch.setattr(runner, "in_low_precision", watched)
    np.testing.assert_allclose(quantiles(), expected, rtol=0.02)
    assert "max_pool2d_with_indices" in operations.names
    assert not operations.names & UNCAPTURABLE
