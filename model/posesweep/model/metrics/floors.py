"""Outputs that need no training. A generator has shown nothing until it beats them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_MEAN_OVER = 1024


def mean_image(read: Callable[[np.ndarray], Tensor], positions: np.ndarray) -> Tensor:
    """(3, H, W), over an even sample of `positions`."""
    sample = positions[:: -(-len(positions) // _MEAN_OVER)]
    sums = [read(part).sum(dim=0) for part in np.split(sample, range(32, len(sample), 32))]
    return torch.stack(sums).sum(dim=0) / len(sample)


def blurred(images: Tensor) -> Tensor:
    from torchvision.transforms.functional import gaussian_blur

    sigma = images.shape[2] / 32
    return gaussian_blur(images, 2 * min(round(3 * sigma), images.shape[3] - 1) + 1, sigma)
