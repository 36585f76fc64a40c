"""From prepared arrays to tensors on the device. A batch is a function of (seed, step)."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from posesweep.model.data.parsing import PART_COUNT
from posesweep.model.data.prepared import People, PreparedData
from posesweep.model.data.skeleton import MIRRORED, rescale


@dataclass(frozen=True)
class Origin:
    """What the host knows of a batch's targets, so that it need not ask the device."""

    data: str
    targets: np.ndarray
    """Twice the position, plus one if mirrored."""
    parts: np.ndarray


@dataclass(frozen=True)
class Batch:
    """Images (B, 3, H, W) in [0, 1], one-hot parsing (B, 8, H, W), and joints (B, 18, 2) as (x, y)."""

    source: Tensor
    source_parsing: Tensor
    source_joints: Tensor
    target: Tensor
    target_parsing: Tensor
    target_joints: Tensor
    pose_sigma: float
    origin: Origin | None = field(default=None, init=False)  # So a batch changed by `replace` has none.

    @property
    def size(self) -> tuple[int, int]:
        return self.source.shape[2], self.source.shape[3]

    @property
    def target_pose(self) -> Tensor:
        """Heatmaps (B, 18, H, W)."""
        return heatmaps(self.target_joints, self.size, self.pose_sigma)

    @property
    def source_pose(self) -> Tensor:
        return heatmaps(self.source_joints, self.size, self.pose_sigma)

    def target_pose_at(self, size: tuple[int, int]) -> Tensor:
        """Heatmaps for a coarser map, wide enough that no joint falls between its pixels."""
        scale = size[0] / self.size[0]
        return heatmaps((self.target_joints + 0.5) * scale - 0.5, size, max(self.pose_sigma * scale, 0.5))

    def target_parts(self) -> np.ndarray:
        """Whether each target shows each part, (B, 8)."""
        return self.origin.parts if self.origin else self.target_parsing.amax(dim=(2, 3)).bool().cpu().numpy()


def heatmaps(joints: Tensor, size: tuple[int, int], sigma: float) -> Tensor:
    """Gaussians of peak 1 around joints (B, 18, 2); zero for a missing joint."""

    def along(axis: int, length: int) -> Tensor:
        offsets = torch.arange(length, device=joints.device)[:, None] - joints[:, None, :, axis]
        profile = torch.exp(-offsets.square() / (2 * sigma**2))
        # The far tails would be denormal numbers, which CPUs multiply very slowly. NaN fails the test too.
        return torch.where(profile > 1e-8, profile, 0)

    return (along(1, size[0])[:, :, None] * along(0, size[1])[:, None]).permute(0, 3, 1, 2)


def resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    if images.shape[2:] == size:
        return images
    return functional.interpolate(images, size, mode="bilinear", antialias=True)


def to_device(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Only from pinned memory is a copy to a GPU sure not to wait for it."""
    tensor = torch.as_tensor(values)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def to_images(pixels: np.ndarray, size: tuple[int, int], device: torch.device) -> Tensor:
    """From uint8 (B, H, W, 3) to (B, 3, *size) in [0, 1]."""
    return resize(to_device(pixels, device).permute(0, 3, 1, 2) / 255, size)


def to_pixels(images: Tensor) -> np.ndarray:
    return (images.clamp(0, 1) * 255).round().to(torch.uint8).permute(0, 2, 3, 1).cpu().numpy()


@dataclass(frozen=True)
class Loader:
    data: People
    size: tuple[int, int]
    pose_sigma: float
    device: torch.device

    def images(self, positions: np.ndarray) -> Tensor:
        return to_images(self.data.images[positions], self.size, self.device)

    def batch(self, pairs: np.ndarray, flip: np.ndarray | None = None) -> Batch:
        """The pairs (B, 2); where `flip` is true, both of a pair's images are mirrored."""
        source_labels, target_labels = self._labels(pairs[:, 0]), self._labels(pairs[:, 1])
        source, target = self._people(pairs[:, 0], source_labels, flip), self._people(pairs[:, 1], target_labels, flip)
        batch = Batch(*source, *target, self.pose_sigma)
        if isinstance(self.data, PreparedData):
            bits = np.bitwise_or.reduce(1 << target_labels.numpy(), axis=(1, 2))
            parts = np.unpackbits(bits[:, None], axis=1, bitorder="little").astype(bool)
            targets = 2 * pairs[:, 1].astype(np.int64) + (0 if flip is None else flip)
            object.__setattr__(batch, "origin", Origin(self.data.fingerprint, targets, parts))
        return batch

    def _labels(self, positions: np.ndarray) -> Tensor:
        labels = torch.from_numpy(self.data.parsing[positions])
        if self.data.size == self.size:
            return labels
        return functional.interpolate(labels[:, None], self.size, mode="nearest-exact")[:, 0]

    def _people(self, positions: np.ndarray, labels: Tensor, flip: np.ndarray | None) -> tuple[Tensor, Tensor, Tensor]:
        images, labels = self.images(positions), to_device(labels, self.device)
        joints = rescale(self.data.joints[positions], self.data.size, self.size)
        if flip is not None:
            joints[flip] = joints[flip][:, MIRRORED] * [-1, 1] + [self.size[1] - 1, 0]
            flipped = to_device(flip, self.device)[:, None, None]
            images = torch.where(flipped[:, None], images.flip(-1), images)
            labels = torch.where(flipped, labels.flip(-1), labels)
        one_hot = torch.zeros(*labels.shape, PART_COUNT, device=self.device).scatter_(3, labels[..., None].long(), 1)
        return images, one_hot.permute(0, 3, 1, 2), to_device(joints, self.device)


def draw_positions(count: int, batch_size: int, seed: int, step: int) -> np.ndarray:
    """The items of one global batch: passes over all `count`, each pass in a new order."""
    passes, offsets = np.divmod(step * batch_size + np.arange(batch_size), count)
    return np.array([_order(count, seed, int(p))[offset] for p, offset in zip(passes, offsets, strict=True)])


@lru_cache(maxsize=2)
def _order(count: int, seed: int, pass_number: int) -> np.ndarray:
    return np.random.default_rng([seed, pass_number]).permutation(count)
