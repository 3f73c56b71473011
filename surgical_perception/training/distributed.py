"""Training in several processes under torchrun. Each takes its part of the same batch."""

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed, nn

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
        # One machine may take hours longer than another to prepare its samples.
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(days=1))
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


def mean(values: Tensor) -> Tensor:
    """Over all processes. Gradients flow back to each of them."""
    return _Mean.apply(values) if distributed.is_initialized() else values


class _Mean(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, values: Tensor) -> Tensor:
        shared = values.clone()
        average([shared])
        return shared

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _Mean.forward(context, gradients[0])


class _SharedBatchNorm(nn.BatchNorm2d):
    """Its statistics are those of all processes' equal parts. torch's SyncBatchNorm needs GPUs."""

    def forward(self, planes: Tensor) -> Tensor:
        if not self.training:
            return super().forward(planes)
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        centre = mean(planes.float().mean((0, 2, 3)))
        centred = planes.float() - centre[:, None, None]
        variance = mean(centred.square().mean((0, 2, 3)))
        count = planes[:, 0].numel() * distributed.get_world_size()
        self.running_mean.lerp_(centre.detach(), self.momentum)
        self.running_var.lerp_(variance.detach() * count / (count - 1), self.momentum)
        scale = self.weight * (variance + self.eps).rsqrt()
        return (centred * scale[:, None, None] + self.bias[:, None, None]).to(planes.dtype)


def share_batch_norms(network: nn.Module) -> None:
    if not distributed.is_initialized():
        return
    for parent in list(network.modules()):
        for name, norm in parent.named_children():
            if isinstance(norm, nn.BatchNorm2d):
                shared = _SharedBatchNorm(norm.num_features, norm.eps, norm.momentum)
                shared.load_state_dict(norm.state_dict())
                setattr(parent, name, shared)


def from_first(value: Any) -> Any:
    """What the first process has, since machines need not share a disk or a clock."""
    box = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(box)
    return box[0]
