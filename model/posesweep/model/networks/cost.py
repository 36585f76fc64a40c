"""What a network costs to store and to run."""

from copy import deepcopy

import numpy as np
import torch
from torch import nn

from posesweep.model.config import Component
from posesweep.model.data.batches import Loader
from posesweep.model.data.prepared import People
from posesweep.model.data.skeleton import JOINT_COUNT

COST_METRICS = ("model/parameters", "model/gflop")


def parameter_count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


@torch.no_grad()
def generator_flop(network: nn.Module, config: Component, size: tuple[int, int], device: torch.device) -> int:
    """Of its convolutions and products, for one image. The network must be in evaluation mode."""
    from torch.utils.flop_counter import FlopCounterMode

    if ":" not in config.name:  # On a CPU, some of our layers take a quicker form that multiplies zeros too.
        network, device = deepcopy(network).to("meta"), torch.device("meta")
    images = np.zeros((1, *size, 3), np.uint8)
    nobody = People(images, images[..., 0], np.zeros((1, JOINT_COUNT, 2), np.float32))
    batch = Loader(nobody, size, 1, device).batch(np.zeros((1, 2), int))
    with FlopCounterMode(display=False) as counter:
        network(batch)
    return counter.get_total_flops()
