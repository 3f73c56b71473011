"""Chooses the device, and the precision that is fast on it."""

import logging
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from surgical_perception.errors import UserError
from surgical_perception.runtime.gpus import gpu_problems, machine_has_nvidia_gpu, why_torch_sees_no_gpu

Forward = Callable[..., Any]


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` and `cuda` take the first GPU that torch can run on. Without one, `auto` takes the CPU."""
    name = str(name).strip().lower()
    if name == "cpu":
        return torch.device("cpu")
    match = re.fullmatch(r"auto|cuda(?::(\d+))?", name)
    if not match:
        raise UserError(f"device {name!r} is unknown; use auto, cpu, cuda or cuda:N")
    problems = gpu_problems()
    if match[1] is None and None in problems:
        index = problems.index(None)
        for passed_over in problems[:index]:
            _warn_once(f"running on GPU {index}, since {passed_over}")
        return torch.device("cuda", index)
    if name == "auto":
        if reason := why_not_gpu():
            _warn_once(f"running on the CPU, since {reason}")
        return torch.device("cpu")
    index = int(match[1] or 0)
    if problem := _why_not_this_gpu(index, problems):
        raise UserError(f"device {name} is not available: {problem}, or use device auto")
    return torch.device("cuda", index)


def why_not_gpu() -> str | None:
    """The cause and the fix, if `auto` takes the CPU on a machine that has an NVIDIA GPU."""
    problems = gpu_problems()
    if None in problems or not (problems or machine_has_nvidia_gpu()):
        return None
    return _why_not_this_gpu(0, problems)


def _why_not_this_gpu(index: int, problems: list[str | None]) -> str | None:
    if index < len(problems):
        return problems[index]
    if problems:
        return f"torch sees {len(problems)} GPU(s); count them from cuda:0"
    if machine_has_nvidia_gpu():
        return why_torch_sees_no_gpu()
    return "no NVIDIA GPU was found; run on a machine that has one"


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def fast_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.float16
    # Without the instructions, bfloat16 is emulated and slower than float32.
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def in_low_precision(module: Forward, device: torch.device) -> Forward:
    dtype = fast_dtype(device)
    is_low = dtype != torch.float32

    def forward(*inputs: Any) -> Any:
        with torch.no_grad(), torch.autocast(device.type, dtype, enabled=is_low, cache_enabled=False):
            return module(*inputs)

    return forward


def training_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where it is fast: unlike float16 it needs no loss scaling."""
    fast = (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device.type == "cuda"
        else fast_dtype(device) == torch.bfloat16
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=fast, cache_enabled=False)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {torch.get_num_threads()} threads, {str(fast_dtype(device)).removeprefix('torch.')}"
