"""From prepared arrays to tensors on the device. A batch is a function of (seed, step)."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from posesweep.model.data.parsing import PART_COUNT
from posesweep.model.data.prepared import People
from posesweep.model.data.skeleton import MIRRORED, rescale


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

    @property
    def target_pose(self) -> Tensor:
        """Heatmaps (B, 18, H, W)."""
        return heatmaps(self.target_joints, (self.target.shape[2], self.target.shape[3]), self.pose_sigma)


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


def to_images(pixels: np.ndarray, size: tuple[int, int], device: torch.device) -> Tensor:
    """From uint8 (B, H, W, 3) to (B, 3, *size) in [0, 1]."""
    return resize(torch.from_numpy(pixels).to(device, non_blocking=True).permute(0, 3, 1, 2) / 255, size)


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
        return Batch(*self._people(pairs[:, 0], flip), *self._people(pairs[:, 1], flip), self.pose_sigma)

    def _people(self, positions: np.ndarray, flip: np.ndarray | None) -> tuple[Tensor, Tensor, Tensor]:
        images = self.images(positions)
        labels = torch.from_numpy(self.data.parsing[positions]).to(self.device, non_blocking=True)
        labels = functional.interpolate(labels[:, None], self.size, mode="nearest-exact")[:, 0]
        joints = rescale(self.data.joints[positions], self.data.size, self.size)
        if flip is not None:
            joints[flip] = joints[flip][:, MIRRORED] * [-1, 1] + [self.size[1] - 1, 0]
            flipped = torch.from_numpy(flip).to(self.device)[:, None, None]
            images = torch.where(flipped[:, None], images.flip(-1), images)
            labels = torch.where(flipped, labels.flip(-1), labels)
        one_hot = labels[..., None] == torch.arange(PART_COUNT, device=self.device)
        return images, one_hot.permute(0, 3, 1, 2).float(), torch.from_numpy(joints).to(self.device)


def draw_positions(count: int, batch_size: int, seed: int, step: int) -> np.ndarray:
    """The items of one global batch: passes over all `count`, each pass in a new order."""
    passes, offsets = np.divmod(step * batch_size + np.arange(batch_size), count)
    return np.array([_order(count, seed, int(p))[offset] for p, offset in zip(passes, offsets, strict=True)])


@lru_cache(maxsize=2)
def _order(count: int, seed: int, pass_number: int) -> np.ndarray:
    return np.random.default_rng([seed, pass_number]).permutation(count)
