"""SSIM (Wang et al., 2004), a batch at a time."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

WINDOW, SIGMA = 11, 1.5
_CACHED_PIXELS = 2**17  # More at once fall out of a CPU's cache.


@lru_cache(maxsize=4)
def _window(channels: int, device: torch.device) -> Tensor:
    weights = torch.exp(-(torch.arange(WINDOW, device=device) - WINDOW // 2).square() / (2 * SIGMA**2))
    return (weights / weights.sum()).repeat(channels, 1, 1, 1)


def _local_means(planes: Tensor) -> Tensor:
    """Of (1, C, H, W), wherever the whole window fits."""
    window = _window(planes.shape[1], planes.device)
    return functional.conv2d(functional.conv2d(planes, window, groups=len(window)), window.mT, groups=len(window))


def ssim(generated: Tensor, target: Tensor, data_range: Tensor | float = 1.0) -> Tensor:
    """One value for each pair of (B, 3, H, W) images: Gaussian window, population covariance, mean over channels.

    With s = x + y and d = x - y, four filtered planes do the work of the usual five.
    """
    count, _, height, width = generated.shape
    scale = torch.as_tensor(data_range, device=generated.device).expand(count)
    if not generated.is_cuda and count > (fitting := max(1, _CACHED_PIXELS // (height * width))):
        return torch.cat(list(map(ssim, generated.split(fitting), target.split(fitting), scale.split(fitting))))
    # All planes of the batch as the channels of one image: the layout that depthwise convolutions are fast in.
    ours, theirs = (
        images.permute(2, 3, 0, 1).contiguous().view(1, height, width, -1).permute(0, 3, 1, 2)
        for images in (generated, target)
    )
    total, difference = (ours + theirs).sub_(1), ours - theirs  # Centred, so that less cancels in the variance.
    mean_total, mean_difference = _local_means(total), _local_means(difference).square_()
    spread_total = _local_means(total.square_()).addcmul_(mean_total, mean_total, value=-1)
    spread_difference = _local_means(difference.square_()).sub_(mean_difference)

    scale = scale.repeat_interleave(3).view(1, -1, 1, 1)
    brightness = mean_total.add_(1).square_().add_(2 * (0.01 * scale) ** 2)
    contrast = spread_total.add_(2 * (0.03 * scale) ** 2)
    numerator = (brightness - mean_difference).mul_(contrast - spread_difference)
    similarity = numerator.div_(brightness.add_(mean_difference).mul_(contrast.add_(spread_difference)))
    return similarity.mean(dim=(2, 3)).view(count, 3).mean(dim=1)


def pose_transfer_ssim(generated: Tensor, target: Tensor) -> Tensor:
    """As the Pose-Transfer lineage has it, with the range taken from each generated image."""
    return ssim(generated, target, (generated.amax(dim=(1, 2, 3)) - generated.amin(dim=(1, 2, 3))).clamp(min=1 / 255))
