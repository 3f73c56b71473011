"""Multi-head attention, by whichever of torch's routes is faster on the device."""

import torch
from torch import Tensor
from torch.nn import functional as F

_BLOCK_SCORES = 2**19  # As many as stay in the cache.


def attend(q: Tensor, k: Tensor, v: Tensor, head_width: int) -> Tensor:
    """Queries (B, N, C) over keys and values (B, M, C), to (B, N, C)."""
    q, k, v = (part.unflatten(-1, (-1, head_width)).transpose(1, 2) for part in (q, k, v))
    # The CPU's fused kernel does not use its bfloat16 instructions, and plain products do.
    if q.dtype == torch.bfloat16 and not q.is_cuda:
        k, v = k.contiguous().mT, v.contiguous()
        blocks = (q * head_width**-0.5).split(max(32, _BLOCK_SCORES // k[..., 0, :].numel()), dim=2)
        mixed = torch.cat([(block @ k).softmax(-1) @ v for block in blocks], dim=2)
    else:
        mixed = F.scaled_dot_product_attention(q, k, v)
    return mixed.transpose(1, 2).flatten(2)
