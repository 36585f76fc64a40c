"""How a Re-ID network is trained: plain softmax, or the bag of tricks (Luo et al., 2019)."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

IMAGES_PER_IDENTITY = 4
_TRIPLET_MARGIN = 0.3

Decay = Literal["drops", "cosine"]


@dataclass(frozen=True)
class Recipe:
    learning_rate: float
    warm_up: float
    """The share of the steps over which the rate climbs from a tenth."""
    drops: tuple[float, ...]
    """The shares of the steps at which it falls tenfold."""
    tricks: bool
    """Batches by identity, the triplet loss, label smoothing, random erasing, last stride 1 and BNNeck."""

    def rate_factor(self, step: int, steps: int, decay: Decay = "drops") -> float:
        progress = step / steps
        warming = 0.1 + 0.9 * progress / self.warm_up if progress < self.warm_up else 1
        if decay == "cosine":
            return warming * (1 + math.cos(math.pi * progress)) / 2
        return warming * 0.1 ** sum(progress >= drop for drop in self.drops)


RECIPES = {
    "softmax": Recipe(3e-4, 0, (2 / 3,), tricks=False),
    "bag_of_tricks": Recipe(3.5e-4, 10 / 120, (40 / 120, 70 / 120), tricks=True),
}


def draw_by_identity(groups: list[np.ndarray], batch_size: int, seed: int, step: int) -> np.ndarray:
    """Four images each of several identities; `groups` holds each identity's items."""
    random, count = np.random.default_rng([seed, step]), batch_size // IMAGES_PER_IDENTITY
    chosen = random.choice(len(groups), count, replace=count > len(groups))
    return np.concatenate([np.resize(random.permutation(groups[index]), IMAGES_PER_IDENTITY) for index in chosen])


def batch_hard_triplet(features: Tensor, labels: Tensor) -> Tensor:
    """Each image against its farthest match and its nearest stranger."""
    distances = torch.cdist(features, features)
    same = labels[:, None] == labels
    farthest = distances.masked_fill(~same, 0).amax(dim=1)
    nearest = distances.masked_fill(same, torch.inf).amin(dim=1)
    return functional.relu(farthest - nearest + _TRIPLET_MARGIN).mean()
