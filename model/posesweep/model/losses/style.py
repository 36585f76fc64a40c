"""The style loss of each body part (Eq. 14-16), which is most of a step's arithmetic."""

import hashlib
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from posesweep.model.data.batches import Batch, to_device
from posesweep.model.data.parsing import PART_COUNT
from posesweep.model.losses.feature_cache import FeatureCache
from posesweep.model.networks.features import FeatureNetwork
from posesweep.model.networks.sparse import SparseFeatures

Masked = Callable[[Tensor, Tensor], Tensor]
"""From images (N, 3, H, W) and masks (N, 1, H, W) to the features of their product."""

_DENSE_CHUNK = 32


class StyleLoss:
    """All parts in one pass. A part that the target lacks is black in both images, and adds nothing."""

    def __init__(self, features: FeatureNetwork, cache: FeatureCache) -> None:
        self.features, self.cache, self.masked = features, cache, _masked_features(features)
        self._kinds: dict[tuple[object, ...], str] = {}

    def __call__(self, generated: Tensor, batch: Batch) -> Tensor:
        samples, parts = batch.target_parts().nonzero()
        ours = self.masked(*_picked(generated, batch, samples, parts))
        return gram_distance(ours, self._targets(batch, samples, parts, ours.shape)).sum() / len(generated)

    @torch.no_grad()
    def _targets(self, batch: Batch, samples: np.ndarray, parts: np.ndarray, shape: torch.Size) -> Tensor:
        if batch.origin is None:
            return self._computed(*_picked(batch.target, batch, samples, parts))
        kind, slots = self._kind(batch.origin.data, batch.target), batch.origin.targets[samples] * PART_COUNT + parts
        stored = torch.empty(shape[0], *shape[2:], shape[1], dtype=self.features.dtype)
        missing = np.flatnonzero(~self.cache.read(kind, slots, _as_bytes(stored)))
        targets = to_device(stored, batch.target.device)
        if len(missing):
            computed = self._computed(*_picked(batch.target, batch, samples[missing], parts[missing]))
            computed = computed.permute(0, 2, 3, 1).to(stored.dtype).contiguous()
            targets[to_device(missing, targets.device)] = computed
            if self.cache.make_room(computed.nbytes):
                self.cache.write(kind, slots[missing], _as_bytes(computed.cpu()))
        return targets.permute(0, 3, 1, 2).float()

    def _computed(self, images: Tensor, masks: Tensor) -> Tensor:
        """The same bits, whichever others are computed with it. Dense kernels change with the size of a batch."""
        if isinstance(self.masked, SparseFeatures):
            return self.masked(images, masks)
        filled = torch.arange(len(images) + -len(images) % _DENSE_CHUNK, device=images.device) % len(images)
        return torch.cat([self.masked(images[ns], masks[ns]) for ns in filled.split(_DENSE_CHUNK)])[: len(images)]

    def _kind(self, data: str, like: Tensor) -> str:
        """Named by a fixed picture's features, which change with weights, layer, precision, hardware and library."""
        key = (data, like.shape[2:], torch.get_num_threads())
        if key not in self._kinds:
            picture = torch.rand(1, *like.shape[1:], generator=torch.Generator().manual_seed(0)).to(like.device)
            probe = self._computed(picture, (picture[:, :1] > 0.5).float()).cpu().numpy().tobytes()
            self._kinds[key] = hashlib.sha256(repr(key).encode() + probe).hexdigest()[:32]
        return self._kinds[key]


_sparse = lru_cache(maxsize=2)(SparseFeatures)  # Packing the weights takes as long as a step.


def _masked_features(features: FeatureNetwork) -> Masked:
    return _sparse(features) if SparseFeatures.suits(features) else lambda images, masks: features(images * masks)[0]


def _picked(images: Tensor, batch: Batch, samples: np.ndarray, parts: np.ndarray) -> tuple[Tensor, Tensor]:
    numbers, classes = to_device(np.stack([samples, parts]), images.device)
    return images.index_select(0, numbers), batch.target_parsing[numbers, classes][:, None]


def _as_bytes(maps: Tensor) -> np.ndarray:
    return maps.flatten(1).view(torch.uint8).numpy()


def gram_distance(first: Tensor, second: Tensor) -> Tensor:
    """The squared distance between the Gram matrices, divided by CHW, of two maps (N, C, H, W).

    With S = A + B and D = A - B, AA' - BB' = (SD' + DS') / 2. Its norm needs only HW x HW products, which at deep
    layers are far smaller than C x C ones, and no two large numbers cancel.
    """
    total, difference = (first + second).flatten(2), (first - second).flatten(2)
    divisor = first[0].numel() ** 2
    if total.shape[2] > total.shape[1]:  # A shallow layer, where C x C is the smaller.
        product = total @ difference.mT
        return (product + product.mT).square().sum(dim=(1, 2)) / (4 * divisor)
    cross = total.mT @ difference
    squares = (total.mT @ total) * (difference.mT @ difference) + cross * cross.mT
    return squares.sum(dim=(1, 2)) / (2 * divisor)
