"""Building blocks that the generators and discriminators share."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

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


def convolution_block(inputs: int, outputs: int, norm: Norm, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        convolution(inputs, outputs, kernel, stride), normalisation(norm, outputs), nn.ReLU(inplace=True)
    )


class Residual(nn.Module):
    def __init__(self, width: int, norm: Norm) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            convolution(width, width, 3),
            normalisation(norm, width),
            nn.ReLU(inplace=True),
            convolution(width, width, 3),
            normalisation(norm, width),
        )

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.branch(maps)


class ChannelSeparatedConvolution(nn.Module):
    """Each filter reads one input channel (Fig. 3b). Where the counts do not divide, groups differ by one filter."""

    reads: Tensor
    repeats: Tensor

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.widens = inputs != outputs
        self.register_buffer("reads", torch.arange(outputs) * inputs // outputs, persistent=False)
        self.register_buffer("repeats", torch.eye(inputs)[:, self.reads], persistent=False)
        self.filters = nn.Conv2d(outputs, outputs, kernel, stride, kernel // 2, groups=outputs, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        if not maps.is_cpu:
            return self.filters(maps.permute(0, 2, 3, 1)[..., self.reads].permute(0, 3, 1, 2) if self.widens else maps)
        with torch.autocast("cpu", enabled=False):  # The depthwise backward pass is far slower in bfloat16.
            maps = maps.to(self.filters.weight.dtype)
            if self.widens:  # Here a product repeats channels many times faster than an index does.
                maps = (maps.permute(0, 2, 3, 1) @ self.repeats).permute(0, 3, 1, 2)
            return self.filters(maps)


class DoublingConvolution(nn.ConvTranspose2d):
    """A transposed convolution of stride 2. CPUs run it faster as a plain one that gives each 2x2 block's channels."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__(inputs, outputs, kernel, 2, kernel // 2, output_padding=1, bias=False)

    def forward(self, maps: Tensor, output_size: list[int] | None = None) -> Tensor:
        (count, _, height, width), half = maps.shape, self.kernel_size[0] // 2
        if not maps.is_cpu or half < 2 or width < 2:
            return super().forward(maps)
        # Output 2i + p reads input i + d through tap p + half - 2d, for d from -before to after.
        before, after = half // 2, (half + 1) // 2
        taps = functional.pad(self.weight, (half % 2, 1 - half % 2) * 2).unflatten(3, (-1, 2)).unflatten(2, (-1, 2))
        kernel = taps.flip(2, 4).permute(3, 5, 1, 0, 2, 4).flatten(0, 2)
        bias = None if self.bias is None else self.bias.repeat(4)
        blocks = functional.conv2d(maps, kernel, bias, padding=after)[..., after - before :, after - before :]
        blocks = blocks.permute(0, 2, 3, 1).unflatten(3, (2, -1)).transpose(2, 3)
        return blocks.reshape(count, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


def channel_statistics(maps: Tensor, epsilon: float = 1e-5) -> tuple[Tensor, Tensor]:
    """mu and gamma (Eq. 9-10) of each sample and channel, (B, C, 1, 1), in float32."""
    mean = maps.float().mean(dim=(2, 3), keepdim=True)
    return mean, ((maps - mean).square().mean(dim=(2, 3), keepdim=True) + epsilon).sqrt()


def adaptive_instance_norm(content: Tensor, style: Tensor) -> Tensor:
    """Eq. 8: `content` (D) with the channel statistics of `style` (Q); both (B, C, H, W)."""
    content_mean, content_deviation = channel_statistics(content)
    style_mean, style_deviation = channel_statistics(style)
    scale = style_deviation / content_deviation
    return torch.addcmul(style_mean - content_mean * scale, content, scale)
