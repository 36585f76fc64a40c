"""Keeping several workers equal to one: averaged gradients, and batch statistics over the global batch.

There is no DistributedDataParallel here: one wrapper around both networks of a GAN diverges silently.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, distributed, nn


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def average_across_workers(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the workers, in one all-reduce."""
    if world_size() == 1 or not tensors:
        return
    flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
    distributed.all_reduce(flat)
    for tensor, mean in zip(tensors, (flat / world_size()).split([t.numel() for t in tensors]), strict=True):
        tensor.copy_(mean.view(tensor.shape))


def gathered(tensor: Tensor) -> Tensor:
    """Every worker's share, in order. A loss on it that all compute alike gets the right gradient from `descend`."""
    return _Gathered.apply(tensor.contiguous()) if world_size() > 1 else tensor


class _Gathered(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, share: Tensor) -> Tensor:
        shares = [torch.empty_like(share) for _ in range(world_size())]
        distributed.all_gather(shares, share)
        return torch.cat(shares)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return gradients[0].chunk(world_size())[distributed.get_rank()] * world_size()


def descend(loss: Tensor, optimizer: torch.optim.Optimizer) -> None:
    """One step for the optimizer's own parameters; other networks in the graph get no gradient."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    optimizer.zero_grad()
    loss.backward(inputs=parameters)
    average_across_workers([parameter.grad for parameter in parameters if parameter.grad is not None])
    optimizer.step()


def synchronise_batch_norm(network: nn.Module, device: torch.device) -> None:
    if world_size() > 1 and device.type == "cuda":
        nn.SyncBatchNorm.convert_sync_batchnorm(network)  # It replaces the children in place.
    elif world_size() > 1:
        for module in network.modules():
            if type(module) is nn.BatchNorm2d:
                module.__class__ = _CpuSyncBatchNorm


class _MeanOverWorkers(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        mean = values.clone()
        average_across_workers([mean])
        return mean

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _MeanOverWorkers.forward(context, gradients[0])


class _CpuSyncBatchNorm(nn.BatchNorm2d):
    """PyTorch's SyncBatchNorm refuses CPUs."""

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training:
            return super().forward(maps)
        mean = _MeanOverWorkers.apply(maps.float().mean(dim=(0, 2, 3)))
        centred = maps - mean[:, None, None]
        variance = _MeanOverWorkers.apply(centred.square().mean(dim=(0, 2, 3)))
        if self.running_mean is not None and self.running_var is not None and self.momentum is not None:
            count = maps[:, 0].numel() * world_size()
            self.running_mean.lerp_(mean.detach(), self.momentum)
            self.running_var.lerp_(variance.detach() * count / (count - 1), self.momentum)
        normalised = centred * torch.rsqrt(variance + self.eps)[:, None, None]
        return (normalised * self.weight[:, None, None] + self.bias[:, None, None] if self.affine else normalised).to(
            maps.dtype
        )
