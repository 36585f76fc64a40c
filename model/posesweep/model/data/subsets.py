"""Keeping a seeded share of the training images, as the Re-ID benchmark does."""

import numpy as np
from pydantic import Field

from posesweep.model.config import Config
from posesweep.model.data.prepared import PreparedData


class Subset(Config):
    share: float = Field(100, gt=0, le=100, description="Percent of the training images to keep.")
    seed: int = Field(0, ge=0, lt=2**32)

    def kept(self, data: PreparedData) -> np.ndarray:
        """Sorted positions, at least one per identity. Under one seed, a larger share holds the smaller ones."""
        # NumPy freezes RandomState's stream, so subsets outlast upgrades.
        order = np.random.RandomState(self.seed).permutation(data.positions("train", "validation"))
        firsts = np.unique(data.identities[order], return_index=True)[1]
        order = np.concatenate([order[firsts], np.delete(order, firsts)])
        return np.sort(order[: max(len(firsts), round(self.share / 100 * len(order)))])
