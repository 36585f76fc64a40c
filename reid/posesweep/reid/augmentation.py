"""Augmenting a whole batch at once, on its device. Images are (B, 3, H, W) in [0, 1]."""

import torch
from torch import Tensor
from torch.nn import functional


def _uniform(images: Tensor, low: float, high: float) -> Tensor:
    return torch.empty(len(images), 1, 1, 1, device=images.device).uniform_(low, high)


def flip_and_shift(images: Tensor) -> Tensor:
    """What every arm gets: a mirror half the time, and a crop after padding by 10 pixels in 256."""
    count, _, height, width = images.shape
    margin = max(1, round(height * 10 / 256))
    padded = functional.pad(images.permute(0, 2, 3, 1), (0, 0, margin, margin, margin, margin))
    top, left = torch.randint(2 * margin + 1, (2, count, 1, 1), device=images.device)
    rows, columns = torch.arange(height, device=images.device)[:, None], torch.arange(width, device=images.device)
    columns = torch.where(_uniform(images, 0, 1)[:, 0] < 0.5, columns.flip(0), columns)
    samples = torch.arange(count, device=images.device)[:, None, None]
    return padded[samples, top + rows, left + columns].permute(0, 3, 1, 2)


def jitter_colour(images: Tensor) -> Tensor:
    """Brightness, contrast and saturation by up to a fifth. Hue stays: it tells people apart."""
    images = images * _uniform(images, 0.8, 1.2)
    images = torch.lerp(images.mean(dim=(1, 2, 3), keepdim=True), images, _uniform(images, 0.8, 1.2))
    return torch.lerp(images.mean(dim=1, keepdim=True), images, _uniform(images, 0.8, 1.2)).clamp(0, 1)


def erase(images: Tensor) -> Tensor:
    """Random erasing (Zhong et al., 2020): in half the images, a rectangle of up to 40% takes the mean colour."""
    height, width = images.shape[2:]
    area, aspect = _uniform(images, 0.02, 0.4) * height * width, _uniform(images, -1.2, 1.2).exp()
    inside = _uniform(images, 0, 1) < 0.5
    for length, extent, shape in ((height, (area * aspect).sqrt(), (-1, 1)), (width, (area / aspect).sqrt(), (-1,))):
        extent = extent.clamp(max=length)
        offsets = torch.arange(length, device=images.device).view(shape) - _uniform(images, 0, 1) * (length - extent)
        inside = inside & (offsets >= 0) & (offsets < extent)
    return torch.where(inside, images.mean(dim=(2, 3), keepdim=True), images)
