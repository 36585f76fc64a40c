"""Readying a network for training on a device."""

import torch
from torch import Tensor, nn

from posesweep.model.training.distributed import synchronise_batch_norm


class _NarrowSafeConvolution(nn.Conv2d):
    """On CPUs in bfloat16, the weight gradient of a strided or wide kernel on a map one pixel wide is garbage."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[-1] > 1:
            return super().forward(maps)
        with torch.autocast("cpu", enabled=False):
            return super().forward(maps.float())


def place[Network: nn.Module](network: Network, device: torch.device) -> Network:
    network.to(device).to(memory_format=torch.channels_last)
    for module in network.modules() if device.type == "cpu" else ():
        if type(module) is nn.Conv2d and (module.stride[1] > 1 or module.kernel_size[1] > 3):
            module.__class__ = _NarrowSafeConvolution
    synchronise_batch_norm(network, device)
    return network
