"""Building blocks that the generators and discriminators share."""

from typing import Literal

import torch
from torch import Tensor, nn

Norm = Literal["batch", "group"]


def normalisation(kind: Norm, channels: int, separated: bool = False) -> nn.Module:
    """With `separated`, no statistic mixes channels, so that channel-separated blocks stay so."""
    if kind == "batch":
        return nn.BatchNorm2d(channels)
    groups = channels if separated else max(count for count in range(1, 9) if channels % count == 0)
    return nn.GroupNorm(groups, channels)


def convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    """Without a bias, since a normalisation follows."""
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


class ChannelSeparatedConvolution(nn.Module):
    """Each filter reads one input channel (Fig. 3b). Where the counts do not divide, groups differ by one filter."""

    reads: Tensor

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.widens = inputs != outputs
        self.register_buffer("reads", torch.arange(outputs) * inputs // outputs, persistent=False)
        self.filters = nn.Conv2d(outputs, outputs, kernel, stride, kernel // 2, groups=outputs, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        if self.widens:
            maps = maps.permute(0, 2, 3, 1)[..., self.reads].permute(0, 3, 1, 2)
        with torch.autocast("cpu", enabled=False):  # On CPUs the depthwise backward pass is far slower in bfloat16.
            return self.filters(maps if maps.is_cuda else maps.to(self.filters.weight.dtype))


def channel_statistics(maps: Tensor, epsilon: float = 1e-5) -> tuple[Tensor, Tensor]:
    """mu and gamma (Eq. 9-10) of each sample and channel, (B, C, 1, 1), in float32."""
    mean = maps.float().mean(dim=(2, 3), keepdim=True)
    return mean, ((maps - mean).square().mean(dim=(2, 3), keepdim=True) + epsilon).sqrt()


def adaptive_instance_norm(content: Tensor, style: Tensor) -> Tensor:
    """Eq. 8: `content` (D) with the channel statistics of `style` (Q); both (B, C, H, W)."""
    content_mean, content_deviation = channel_statistics(content)
    style_mean, style_deviation = channel_statistics(style)
    return (content - content_mean) * (style_deviation / content_deviation) + style_mean
