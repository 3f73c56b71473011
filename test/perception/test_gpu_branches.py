"""What can be checked of the GPU path without a GPU: its branches' values, and that a graph can hold them."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from agreement import assert_same_map, assert_same_points
from torch.utils._python_dispatch import TorchDispatchMode

from surgical_perception import Matcher, Pipeline, StereoCalibration
from surgical_perception.perception.result import OUTPUTS
from surgical_perception.perception.stages import warm_start
from surgical_perception.runtime.step import Step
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
    # The right eye lies a row low, so that the rows are shifted.
    frames = islice(RenderedSource(rig=rig, stereo=True), 2, 4)
    return rig, [(frame.image, np.roll(frame.right, 1, axis=0)) for frame in frames]


@pytest.fixture
def on_both_branches(monkeypatch):
    """The last result by the CPU's branches, and by the GPU's."""
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    monkeypatch.setattr(warm_start, "_MOST_WARM_FRAMES", 0)

    def run(make, frames):
        def last():
            model = make()
            return [model(*frame) for frame in frames][-1]

        expected, operations, real = last(), Operations(), Step.__call__

        def watched(*arguments):
            with operations, monkeypatch.context() as patch:
                patch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: True), raising=False)
                return real(*arguments)

        monkeypatch.setattr(Step, "__call__", watched)
        actual = last()
        assert "max_pool2d_with_indices" in operations.names and not operations.names & UNCAPTURABLE
        return expected, actual

    return run


def test_every_output_of_a_rig_agrees_at_each_pixel(raw, on_both_branches):
    rig, frames = raw
    cpu, gpu = on_both_branches(lambda: Pipeline(rig, OUTPUTS, "cpu"), frames)
    for name in ("depth", "disparity", "mono_depth"):
        assert_same_map(getattr(cpu, name), getattr(gpu, name))
    with pytest.raises(AssertionError):
        assert_same_map(cpu.depth, gpu.depth[:, ::-1])
    assert np.abs(cpu.image.astype(int) - gpu.image).mean() < 0.3
    assert np.abs(cpu.confidence - gpu.confidence).mean() < 0.02
    assert_same_points(cpu.tracks.points, gpu.tracks.points, (cpu.tracks.xyz, gpu.tracks.xyz), 1e-4)


def test_matches_agree(raw, on_both_branches):
    cpu, gpu = on_both_branches(lambda: Matcher(device="cpu"), raw[1][:1])
    assert_same_points(cpu.points_a, gpu.points_a, (cpu.points_b, gpu.points_b), 0.03)
