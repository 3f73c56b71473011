"""The two helpers of self-supervised depth, after AF-SfMLearner (Shao et al. 2022), in small."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_POSE_SCALE = 0.001


def _halving(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 4, 2, 1), nn.GroupNorm(4, outputs), nn.ELU())


class PoseNetwork(nn.Module):
    """Flow in pixels and its visibility (B, 3, H, W) to a rotation vector and a shift in metres (B, 6).

    It reads the flow where the original reads two images, and so needs no pretrained encoder.
    """

    def __init__(self) -> None:
        super().__init__()
        # No norm: the flow's size is the signal.
        self.layers = nn.Sequential(nn.Linear(3 * 8 * 10, 256), nn.ELU(), nn.Linear(256, 6))
        self.direct = nn.Linear(3 * 8 * 10, 6, bias=False)
        for layer in (self.layers[2], self.direct):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def forward(self, flow_and_visibility: Tensor) -> Tensor:
        flow, visible = flow_and_visibility.split([2, 1], dim=1)
        coverage = F.adaptive_avg_pool2d(visible, (8, 10))
        cells = torch.cat(
            [F.adaptive_avg_pool2d(flow * visible, (8, 10)) / (coverage + 0.05), 1 - coverage], dim=1
        )
        return _POSE_SCALE * (self.layers(cells.flatten(1)) + self.direct(cells.flatten(1)))


class AppearanceFlow(nn.Module):
    """The target and the source registered to it (B, 3, H, W) to the change of brightness between them."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _halving(9, 16), _halving(16, 32), _halving(32, 32), nn.Conv2d(32, 3, 3, 1, 1)
        )
        nn.init.zeros_(self.layers[3].get_parameter("weight"))
        nn.init.zeros_(self.layers[3].get_parameter("bias"))

    def forward(self, target: Tensor, registered: Tensor) -> Tensor:
        change = self.layers(torch.cat([target, registered, 8 * (registered - target)], dim=1))
        return 0.1 * F.interpolate(change, target.shape[2:], mode="bilinear")
