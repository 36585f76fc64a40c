"""Moving a person's pixels from one pose to another, with nothing learnt."""

import torch
from torch import Tensor
from torch.nn import functional

from posesweep.model.data.skeleton import MIRRORED

_BONES = (
    (1, 0), (16, 17), (2, 5), (2, 8), (5, 11), (8, 11), (1, 8), (1, 11),
    (2, 3), (3, 4), (5, 6), (6, 7), (8, 9), (9, 10), (11, 12), (12, 13),
)  # fmt: skip
_SOFTNESS, _REACH = 0.04, 0.16  # In image heights. Beyond its reach, a bone leaves the background where it is.


class SkeletonFlow(torch.nn.Module):
    """For each point of the target, the offset (x, y) in pixels to where the source shows it.

    A point moves with the nearest points of the bones, weighted by the inverse fourth power of their distance.
    """

    bones: Tensor
    mirrored: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("bones", torch.tensor(_BONES).T, persistent=False)
        self.register_buffer("mirrored", torch.tensor(MIRRORED), persistent=False)

    def forward(self, source: Tensor, target: Tensor, size: tuple[int, int], stride: int) -> Tensor:
        """From joints (B, 18, 2) to offsets (B, 2, H / stride, W / stride)."""
        shifts = (self._same_side(source, target) - target)[:, self.bones]
        known = shifts.isfinite().all(dim=3).all(dim=1)[..., None, None]
        (start, end), (first, last) = (
            ends.nan_to_num()[..., None, None].unbind(1) for ends in (target[:, self.bones], shifts)
        )
        points, along = pixel_centres(size, stride, target.device) - start, end - start
        share = ((points * along).sum(2, keepdim=True) / (along.square().sum(2, keepdim=True) + 1e-6)).clamp(0, 1)
        squared = (points - share * along).square().sum(2) / size[0] ** 2
        weights = (known / (squared + _SOFTNESS**2).square())[:, :, None]
        return (weights * torch.lerp(first, last, share)).sum(1) / (weights.sum(1) + _REACH**-4)

    def _same_side(self, source: Tensor, target: Tensor) -> Tensor:
        """Where one faces away and the other does not, left takes from right; or the picture would fold over."""
        options = torch.stack([source, source[:, self.mirrored]])
        shifts = options - target
        spread = (shifts - shifts.nanmean(dim=2, keepdim=True)).square().nanmean(dim=(2, 3))
        return torch.where((spread[1] < spread[0])[:, None, None], options[1], options[0])


def pixel_centres(size: tuple[int, int], stride: int, device: torch.device) -> Tensor:
    """(2, H / stride, W / stride), as (x, y) in the pixels of the whole image."""
    ys, xs = ((torch.arange(side // stride, device=device) + 0.5) * stride - 0.5 for side in size)
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"))


def warped(maps: Tensor, flow: Tensor, size: tuple[int, int]) -> Tensor:
    """`maps`, which cover an image of `size` at any resolution, read at the offsets `flow`."""
    flow = functional.interpolate(flow.float(), maps.shape[2:], mode="bilinear")
    x, y = (pixel_centres(size, size[0] // maps.shape[2], maps.device) + flow + 0.5).unbind(1)
    grid = torch.stack([2 * x / size[1] - 1, 2 * y / size[0] - 1], dim=-1)
    return functional.grid_sample(maps.float(), grid, padding_mode="reflection", align_corners=False)
