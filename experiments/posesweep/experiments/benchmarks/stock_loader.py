"""Pairs through a stock DataLoader, for the baselines. They read prepared arrays too, so they decode no files."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from posesweep.model.data.batches import heatmaps, to_images
from posesweep.model.data.parsing import PART_COUNT
from posesweep.model.data.prepared import People
from posesweep.model.data.skeleton import rescale


class _Pairs(Dataset[list[Tensor]]):
    def __init__(self, people: People, pairs: np.ndarray, size: tuple[int, int], sigma: float, targets: bool) -> None:
        self.people, self.pairs, self.size, self.sigma, self.targets = people, pairs, size, sigma, targets

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> list[Tensor]:
        source, target = self.pairs[index]
        joints = torch.from_numpy(rescale(self.people.joints[[target]], self.people.size, self.size))
        pose = heatmaps(joints, self.size, self.sigma)[0]
        return [pose, *self._person(source), *(self._person(target) if self.targets else ())]

    def _person(self, position: int) -> tuple[Tensor, Tensor]:
        image = to_images(self.people.images[[position]], self.size, torch.device("cpu"))[0]
        labels = torch.from_numpy(self.people.parsing[[position]])[None]
        labels = functional.interpolate(labels, self.size, mode="nearest-exact")[0]
        return image, (labels == torch.arange(PART_COUNT)[:, None, None]).float()


def forked(workers: int) -> dict[str, Any]:
    """A DataLoader's settings. Workers that start afresh, as is Python's default, would cost the baseline seconds."""
    return {"num_workers": workers, "multiprocessing_context": "fork", "persistent_workers": True} if workers else {}


def stock_batches(
    people: People,
    pairs: np.ndarray,
    size: tuple[int, int],
    sigma: float,
    batch_size: int,
    device: torch.device,
    targets: bool,
) -> Iterator[list[Tensor]]:
    """Target pose, source and its parsing; with `targets`, the target and its parsing too."""
    gpu = device.type == "cuda"
    workers = min(8, (os.cpu_count() or 2) // 2) if gpu else 0  # On a CPU they would take cores from the networks.
    pairs_set = _Pairs(people, pairs, size, sigma, targets)
    for tensors in DataLoader(pairs_set, batch_size, pin_memory=gpu, **forked(workers)):
        yield [tensor.to(device, non_blocking=True) for tensor in tensors]
