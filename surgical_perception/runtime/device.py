"""Chooses the device, and the precision that is fast on it."""

import re
from collections.abc import Callable

import torch
from torch import Tensor

from surgical_perception.errors import UserError

Forward = Callable[..., tuple[Tensor, ...]]


def choose_device(name: str | torch.device = "auto") -> torch.device:
    name = str(name).strip().lower()
    gpus = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name == "cpu" or (name == "auto" and not gpus):
        return torch.device("cpu")
    match = re.fullmatch(r"auto|cuda(?::(\d+))?", name)
    if not match:
        raise UserError(f"device {name!r} is unknown; use auto, cpu, cuda or cuda:N")
    index = int(match[1] or 0)
    if index >= gpus:
        cause = f"torch sees {gpus} GPU(s)" if torch.version.cuda else "this torch was built without CUDA"
        raise UserError(f"device {name} is not available: {cause}; use device auto or cpu")
    return torch.device("cuda", index)


def fast_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.float16
    # Without the instructions, bfloat16 is emulated and slower than float32.
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def in_low_precision(module: Forward, device: torch.device) -> Forward:
    dtype = fast_dtype(device)

    def forward(*inputs: Tensor | None) -> tuple[Tensor, ...]:
        with torch.no_grad(), torch.autocast(device.type, dtype, dtype != torch.float32, cache_enabled=False):
            return module(*inputs)

    return forward


def training_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where it is fast: unlike float16 it needs no loss scaling."""
    fast = (
        torch.cuda.is_bf16_supported(False) if device.type == "cuda" else fast_dtype(device) == torch.bfloat16
    )
    return torch.autocast(device.type, torch.bfloat16, fast, cache_enabled=False)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {torch.get_num_threads()} threads, {str(fast_dtype(device)).removeprefix('torch.')}"
