"""What the networks of both stages are made of."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from posesweep.model.networks.layers import Norm, Residual, convolution_block

_DISC_RADIUS = 4 / 128  # In image heights.


def disc_radius(size: tuple[int, int]) -> float:
    return max(1.0, _DISC_RADIUS * size[0])


def discs(joints: Tensor, size: tuple[int, int]) -> Tensor:
    """Heatmaps (B, 18, H, W) of joints (B, 18, 2): discs with a rim one pixel soft, and zero for a missing joint."""
    x, y = (
        (torch.arange(length).to(joints)[:, None] - joints[:, None, :, axis]).square()
        for axis, length in enumerate(size[::-1])
    )
    distances = (y[:, :, None] + x[:, None]).nan_to_num(1e6).sqrt_()
    return (disc_radius(size) + 0.5 - distances).clamp_(0, 1).permute(0, 3, 1, 2)


class TextEncoder(nn.Module):
    """A bidirectional LSTM. Each direction starts at a text's own end, so padding changes nothing."""

    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words + 1, width, padding_idx=0)
        self.directions = nn.ModuleList(nn.LSTM(width, width // 2, batch_first=True) for _ in range(2))

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """From (B, T) to word vectors e (B, T, C) and their maximum, the sentence's vector (B, C)."""
        present = tokens > 0
        backwards = (present.sum(dim=1, keepdim=True) - 1 - torch.arange(tokens.shape[1]).to(tokens)) % tokens.shape[1]
        with torch.autocast(tokens.device.type, enabled=False):
            ahead = self.directions[0](self.embedding(tokens))[0]
            behind = self.directions[1](self.embedding(tokens.gather(1, backwards)))[0]
        words = torch.cat([ahead, behind.take_along_dim(backwards[..., None], dim=1)], dim=2)
        return words, words.masked_fill(~present[..., None], -1).amax(dim=1)


class Encoder(nn.Module):
    """The paper's residual blocks, one for each halving of the map."""

    def __init__(self, inputs: int, widths: Sequence[int], norm: Norm, residuals: int = 1) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            nn.Sequential(
                convolution_block(before, width, norm, stride=2), *(Residual(width, norm) for _ in range(residuals))
            )
            for before, width in pairwise([inputs, *widths])
        )

    def forward(self, maps: Tensor) -> list[Tensor]:
        """Fine to coarse."""
        return [maps := level(maps) for level in self.levels]


def critic_trunk(inputs: int, width: int) -> nn.Sequential:
    """AttnGAN's four strided convolutions, to 8 x `width` channels."""
    widths = pairwise([inputs, *(width * 2**level for level in range(4))])
    return nn.Sequential(
        *(layer for a, b in widths for layer in (nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)))
    )


class CriticHead(nn.Module):
    """Logits for maps, given a condition: other maps, a vector, or both."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(inputs, width, 1), nn.LeakyReLU(0.2, inplace=True), nn.Conv2d(width, 1, 1)
        )

    def forward(self, maps: Tensor, *conditions: Tensor) -> Tensor:
        spread = (one if one.dim() == 4 else one[..., None, None].expand(-1, -1, *maps.shape[2:]) for one in conditions)
        return self.layers(torch.cat([maps, *(one.to(maps.dtype) for one in spread)], dim=1)).float()
