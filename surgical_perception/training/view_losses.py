"""AF-SfMLearner's loss: a neighbouring frame, warped by depth and pose, should look like this one."""

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.camera.resample import sample_at
from surgical_perception.networks.cmmcan.layers import cell_centres
from surgical_perception.sources.render.dice import rotation


def warp_by_depth(source: Tensor, depth: Tensor, motion: Tensor, K: Tensor) -> Tensor:
    """`source` as the target's camera sees it. `motion` (B, 6) takes the target's points to the source's."""
    height, width = depth.shape[2:]
    pixels = F.pad(cell_centres(height, width, 1, depth.device).flatten(2), (0, 0, 0, 1), value=1)
    points = torch.linalg.inv(K) @ pixels * depth.flatten(2)
    seen = K @ (rotation(motion[:, :3]) @ points + motion[:, 3:, None])
    return sample_at(source, (seen[:, :2] / seen[:, 2:].clamp(min=1e-4)).mT.unflatten(1, (height, width)))


def view_loss(
    target: Tensor, warped: Tensor, registered: Tensor, correction: Tensor, visible: Tensor
) -> Tensor:
    """`registered` is the source warped by optical flow, and `correction` the appearance flow."""
    corrected = target + correction
    photometric = 0.85 * _dissimilarity(warped, corrected) + 0.15 * (warped - corrected).abs()
    pixels = photometric + 0.01 * (corrected - registered).abs()
    seen = (pixels.mean(1, keepdim=True) * visible).sum((1, 2, 3)) / visible.sum((1, 2, 3)).clamp(min=1)
    return seen.mean() + 0.01 * _roughness(correction, target - registered)


def depth_smoothness(depth: Tensor, image: Tensor) -> Tensor:
    inverse = 1 / depth
    return 1e-4 * _roughness(inverse / inverse.mean((2, 3), keepdim=True), image)


def _roughness(values: Tensor, guide: Tensor) -> Tensor:
    """Steps cost less where `guide` has an edge."""
    steps = [
        values.diff(dim=d).abs() * torch.exp(-guide.diff(dim=d).abs().mean(1, keepdim=True)) for d in (2, 3)
    ]
    return steps[0].mean() + steps[1].mean()


def _dissimilarity(a: Tensor, b: Tensor) -> Tensor:
    """(1 - SSIM) / 2 over 3x3 windows."""
    padded = F.pad(torch.cat([a, b, a * a + b * b, a * b], dim=1), (1, 1, 1, 1), mode="reflect")
    mean_a, mean_b, squares, product = F.avg_pool2d(padded, 3, 1).chunk(4, dim=1)
    cross, means = mean_a * mean_b, mean_a.square() + mean_b.square()
    ssim = (
        (2 * cross + 0.01**2)
        * (2 * (product - cross) + 0.03**2)
        / ((means + 0.01**2) * (squares - means + 0.03**2))
    )
    return ((1 - ssim) / 2).clamp(0, 1)
