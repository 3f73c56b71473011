"""Muon (Jordan et al. 2024): momentum, made orthogonal for each layer. A small network learns much sooner."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_MOMENTUM = 0.93
_QUINTIC = (3.4445, -4.7750, 2.0315)  # Five steps of it bring every singular value near 1.
_LIKE_ADAM = 0.25  # The root mean square of an update, so that one learning rate suits both.


class MuonAndAdamW(torch.optim.AdamW):
    """Muon for convolutions of some size, and AdamW for the rest. torch's own Muon takes only matrices."""

    def __init__(self, parameters: Sequence[Tensor], weight_decay: float) -> None:
        super().__init__(parameters, weight_decay=weight_decay, fused=parameters[0].is_cuda)
        # Layers of about one size are padded and done as a batch, since a GPU's time goes by the calls.
        self._batches: dict[int, list[Tensor]] = defaultdict(list)
        for weight in parameters:
            if weight.dim() == 4 and min(len(weight), weight[0].numel()) >= 8:
                self._batches[max(32, 1 << (len(weight) - 1).bit_length())].append(weight)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        rate, decay = (self.param_groups[0][name] for name in ("lr", "weight_decay"))
        for rows, weights in self._batches.items():
            gradients = [weight.grad for weight in weights if weight.grad is not None]
            for weight in weights:
                if "momentum" not in self.state[weight]:
                    self.state[weight] = {"momentum": torch.zeros_like(weight), "step": torch.zeros(())}
                weight.grad = None  # So that AdamW passes it over.
            momenta = [self.state[weight]["momentum"] for weight in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            ahead = [x.flatten(1) for x in torch._foreach_lerp(gradients, momenta, _MOMENTUM)]
            columns = max(x.shape[1] for x in ahead)
            updates = _orthogonal(
                torch.stack([F.pad(x, (0, columns - x.shape[1], 0, rows - len(x))) for x in ahead])
            )
            torch._foreach_mul_(weights, 1 - rate * decay)
            for weight, update, x in zip(weights, updates, ahead, strict=True):
                size = _LIKE_ADAM * max(x.shape) ** 0.5
                weight.sub_(update[: len(x), : x.shape[1]].reshape(weight.shape), alpha=rate * size)
        super().step()


def _orthogonal(matrices: Tensor) -> Tensor:
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    x = x.bfloat16() if x.is_cuda else x
    first, third, fifth = _QUINTIC
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth), x, beta=first)
    return x.float()
