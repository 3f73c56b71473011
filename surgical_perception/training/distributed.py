"""Training in several processes under torchrun. Each takes its part of the same batch."""

import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, distributed

from surgical_perception.errors import UserError
from surgical_perception.runtime.device import choose_device


def join(device_name: str, batch: int) -> torch.device:
    """This process's device, with the others joined if torchrun started any."""
    device, processes = choose_device(device_name), int(os.environ.get("WORLD_SIZE", 1))
    if batch % processes:
        raise UserError(f"a batch of {batch} cannot be split among {processes} processes; use a multiple")
    if processes > 1:
        if device.type == "cuda":
            device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return device


def leave() -> None:
    if distributed.is_initialized():
        distributed.barrier()
        distributed.destroy_process_group()


def is_first() -> bool:
    return not distributed.is_initialized() or distributed.get_rank() == 0


def own_part(batch: Tensor) -> Tensor:
    return (
        batch[distributed.get_rank() :: distributed.get_world_size()]
        if distributed.is_initialized()
        else batch
    )


def average(tensors: Sequence[Tensor]) -> None:
    """In place, over all processes."""
    if distributed.is_initialized():
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view_as(tensor) / distributed.get_world_size())


def from_first(value: Any) -> Any:
    """What the first process has, since machines need not share a disk or a clock."""
    box = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(box)
    return box[0]
